"""The heads that look at one box at a time: the two box stages, and the masks."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from insulab.models.detector.anchors import STRIDES
from insulab.models.detector.targets import MASK_FRAME
from insulab.models.ops import rotated_roi_align
from insulab.models.ops.boxes import grown, turn, upright

_CONTEXT = 1.4  # a defect shows by how it differs from what is around it
_BINS, _MASK_BINS = 7, 14
_FINEST_SIZE = 56  # a box under twice this size is cut from the finest level, as in FPN
_STEP = 0.2  # offsets are about this large, and a layer's outputs about 1


class Judgement(NamedTuple):
    logits: Tensor  # (boxes, 1 + classes)
    offsets: Tensor  # to the rotated box
    bound_offsets: Tensor  # to the upright box, from the upright one around the given box


class BoxStage(nn.Module):
    """Classifies and moves boxes, from upright features or from those in each box's frame."""

    def __init__(self, channels: int, classes: int, aligned: bool, rotation: bool) -> None:
        super().__init__()
        self.aligned, self.rotation, width = aligned, rotation, 4 * channels
        self.look = nn.Linear(channels * _BINS**2, width)
        self.shape = nn.Linear(4, width)
        self.hidden = nn.Sequential(
            nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.classes, self.boxes = nn.Linear(width, 1 + classes), nn.Linear(width, 9)
        for layer in (self.classes, self.boxes):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(layer.bias)

    def forward(self, pyramid: Sequence[Tensor], views: Tensor, boxes: Tensor) -> Judgement:
        frames = grown(boxes if self.aligned else upright(boxes), _CONTEXT)
        features = _pool(pyramid, views, frames, _BINS).permute(0, 2, 3, 1).flatten(1)
        # Squeezed into square bins, features do not show the shape that offsets are measured in.
        angle, (log_w, log_h) = boxes[:, 4].deg2rad(), (boxes[:, 2:4] / 32).log().T
        shape = torch.stack([log_w, log_h, angle.cos(), angle.sin()], 1)
        hidden = self.hidden(self.look(features) + self.shape(shape))
        steps = _STEP * self.boxes(hidden).float()
        offsets = steps[:, :5] * steps.new_tensor([1, 1, 1, 1, self.rotation])
        if not self.aligned:
            offsets = _in_own_frame(offsets, boxes)
        return Judgement(
            self.classes(hidden).float(), offsets, nn.functional.pad(steps[:, 5:], (0, 1))
        )


class MaskHead(nn.Module):
    """A logit for each pixel of each box's rotated frame. Classes do not compete (Eq. 1)."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for _ in range(3):
            layers += [nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(True)]
            nn.init.kaiming_normal_(layers[-2].get_parameter("weight"))
        self.layers = nn.Sequential(
            *layers, nn.Conv2d(channels, 4 * classes, 3, padding=1), nn.PixelShuffle(2)
        )

    def forward(
        self, pyramid: Sequence[Tensor], views: Tensor, boxes: Tensor, labels: Tensor
    ) -> Tensor:
        if not len(boxes):
            return boxes.new_zeros(0, 2 * _MASK_BINS, 2 * _MASK_BINS)
        logits: Tensor = self.layers(_pool(pyramid, views, grown(boxes, MASK_FRAME), _MASK_BINS))
        return logits[torch.arange(len(boxes), device=boxes.device), labels - 1].float()


def _in_own_frame(offsets: Tensor, boxes: Tensor) -> Tensor:
    """Upright features show how to move and stretch along the photo's axes, not the box's."""
    cos, sin = boxes[:, 4].deg2rad().cos(), boxes[:, 4].deg2rad().sin()
    dx, dy = (offsets[:, :2] * upright(boxes)[:, 2:4]).T
    u, v = turn(dx, dy, cos, -sin)
    stretches = torch.where((sin.abs() > cos.abs())[:, None], offsets[:, [3, 2]], offsets[:, 2:4])
    return torch.cat([torch.stack([u, v], 1) / boxes[:, 2:4], stretches, offsets[:, 4:]], 1)


def _pool(pyramid: Sequence[Tensor], views: Tensor, frames: Tensor, bins: int) -> Tensor:
    """Each frame's features, from the level that suits its size."""
    sizes = (frames[:, 2] * frames[:, 3]).sqrt()
    levels = (sizes / _FINEST_SIZE).log2().nan_to_num().floor().clamp(0, 3).long()
    rows = torch.cat([views[:, None], frames], 1)
    parts = [
        rotated_roi_align(pyramid[level], rows[levels == level], bins, 1 / STRIDES[level], 2)
        for level in levels.unique().tolist() or [0]
    ]
    return torch.cat(parts)[levels.argsort(stable=True).argsort()]
