"""The proposal network, over rotated anchors that are given as data."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from insulab.models.detector.anchors import STRIDES, laid_out, levels_of, squared_up
from insulab.models.detector.coder import decode, offset_loss
from insulab.models.detector.targets import Targets, is_ignored
from insulab.models.ops import rotated_iou, rotated_nms

_MATCH, _NO_MATCH = 0.5, 0.3  # IoU; between the two, an anchor is left out of the loss
_NEAREST = 4  # anchors learn an object even when none matches it
_RARE = -4.6  # the first logit of being an object: 1%
_NMS = 0.5
_BEFORE_NMS = 8  # times as many as are kept


class Guesses(NamedTuple):
    """For one view, with a row for each anchor in each cell."""

    anchors: Tensor
    logits: Tensor
    offsets: Tensor


class ProposalNetwork(nn.Module):
    anchors: Tensor

    def __init__(self, channels: int, anchors: Tensor, rotation: bool) -> None:
        super().__init__()
        self.register_buffer("anchors", anchors.clone())
        self.rotation = rotation
        self.shared = nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(True))
        self.outputs = nn.Linear(channels, 6 * len(anchors))  # a logit and five offsets for each
        nn.init.normal_(self.outputs.weight, std=0.01)
        self.outputs.bias.data = torch.tensor([_RARE, 0, 0, 0, 0, 0]).repeat(len(anchors))

    def forward(self, pyramid: Sequence[Tensor]) -> list[Guesses]:
        kept = self.anchors.new_tensor([1, 1, 1, 1, self.rotation])
        shapes = self.anchors if self.rotation else squared_up(self.anchors)
        levels, boxes, outputs = levels_of(shapes), [], []
        for level in levels.unique().tolist():
            own, features = levels == level, self.shared(pyramid[level]).permute(0, 2, 3, 1)
            rows = own.repeat_interleave(6)
            values = functional.linear(features, self.outputs.weight[rows], self.outputs.bias[rows])
            outputs.append(values.reshape(len(features), -1, 6))
            boxes.append(laid_out(shapes[own], STRIDES[level], *features.shape[1:3]))
        anchors, joined = torch.cat(boxes), torch.cat(outputs, 1).float()
        return [Guesses(anchors, view[:, 0], view[:, 1:] * kept) for view in joined.unbind()]


@torch.no_grad()
def propose(guesses: Guesses, count: int) -> Tensor:
    logits, best = guesses.logits.topk(min(_BEFORE_NMS * count, len(guesses.logits)))
    boxes = decode(guesses.offsets[best], guesses.anchors[best])
    return boxes[rotated_nms(boxes, logits, _NMS)[:count]]


def proposal_losses(guesses: Guesses, targets: Targets) -> tuple[Tensor, Tensor]:
    """Of objectness, and of the boxes. A focal loss learns from every anchor, not from a sample."""
    anchors = guesses.anchors
    ious = rotated_iou(targets.boxes, anchors)
    nearest, chosen = ious.topk(min(_NEAREST, len(anchors)))
    ious.scatter_(1, chosen, torch.where(nearest > 0, nearest + _MATCH, 0))
    best, objects = functional.pad(ious, (0, 0, 0, 1)).max(0)  # a view may hold no object
    positive = best >= _MATCH
    counted = positive | ((best < _NO_MATCH) & ~is_ignored(anchors, targets.ignored))
    count = positive.sum().clamp(min=_NEAREST)

    objectness = (sigmoid_focal_loss(guesses.logits, positive.float()) * counted).sum() / count
    objects = objects[positive]
    errors = offset_loss(guesses.offsets[positive], targets.boxes[objects], anchors[positive])
    # Each object counts once, however many anchors it matches.
    return objectness, (errors / objects.bincount()[objects]).sum() / max(1, len(targets.boxes))
