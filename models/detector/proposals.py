"""The proposal network, over rotated anchors that are given as data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from insulab.models.detector.anchors import STRIDES, laid_out, levels_of, squared_up
from insulab.models.detector.coder import decode, offset_loss
from insulab.models.detector.targets import Targets, is_ignored
from insulab.models.ops import rotated_iou, rotated_nms

_NO_FIT, _FULL_FIT = 0.5, 0.9  # an anchor's IoU, as a share of the object's best
_FEWEST = 40  # fitting anchors that a view counts as, so that an empty one does not weigh more
_OBJECTNESS = 2  # its weight: on small defects, finding is harder than fitting
RARE = -4.6  # the first logit of being an object: 1%
_NMS = 0.5
_BEFORE_NMS = 8  # times as many as are kept


class Guesses(NamedTuple):
    """For one view, with a row for each anchor in each cell."""

    anchors: Tensor
    logits: Tensor
    offsets: Tensor
    levels: list[tuple[int, float]]  # how many rows each has, and its share of the anchors


class ProposalNetwork(nn.Module):
    anchors: Tensor

    def __init__(self, channels: int, anchors: Tensor, rotation: bool) -> None:
        super().__init__()
        self.register_buffer("anchors", anchors.clone())
        self.rotation = rotation
        self.shared = nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(True))
        self.outputs = nn.Linear(channels, 6 * len(anchors))  # a logit and five offsets for each
        nn.init.normal_(self.outputs.weight, std=0.01)
        self.outputs.bias.data = torch.tensor([RARE, 0, 0, 0, 0, 0]).repeat(len(anchors))

    def forward(self, pyramid: Sequence[Tensor]) -> list[Guesses]:
        kept = self.anchors.new_tensor([1, 1, 1, 1, self.rotation])
        shapes = self.anchors if self.rotation else squared_up(self.anchors)
        levels, boxes, outputs, sizes = levels_of(shapes), [], [], []
        for level in levels.unique().tolist():
            own, features = levels == level, self.shared(pyramid[level]).permute(0, 2, 3, 1)
            rows = own.repeat_interleave(6)
            values = functional.linear(features, self.outputs.weight[rows], self.outputs.bias[rows])
            outputs.append(values.reshape(len(features), -1, 6))
            boxes.append(laid_out(shapes[own], STRIDES[level], *features.shape[1:3]))
            sizes.append((len(boxes[-1]), int(own.sum()) / len(own)))
        anchors, joined = torch.cat(boxes), torch.cat(outputs, 1).float()
        return [Guesses(anchors, view[:, 0], view[:, 1:] * kept, sizes) for view in joined.unbind()]


@torch.no_grad()
def propose(guesses: Guesses, count: int) -> tuple[Tensor, Tensor]:
    """About `count` boxes, and the chance that each is an object.

    Each level has its quota, or large objects, which are easy, would crowd out the small ones.
    """
    kept, chances, first = [], [], 0
    for rows, share in guesses.levels:
        quota = math.ceil(share * count)
        logits, best = guesses.logits[first : first + rows].topk(min(_BEFORE_NMS * quota, rows))
        boxes = decode(guesses.offsets[first + best], guesses.anchors[first + best])
        distinct = rotated_nms(boxes, logits, _NMS, most=quota)
        kept.append(boxes[distinct])
        chances.append(logits[distinct].sigmoid())
        first += rows
    return torch.cat(kept), torch.cat(chances)


def proposal_losses(guesses: Guesses, targets: Targets) -> tuple[Tensor, Tensor]:
    """Of objectness, and of the boxes. Every anchor learns, not a sample of them.

    An anchor should say how well it fits beside the object's best one, so that an object teaches
    as much when no anchor has its shape.
    """
    anchors = guesses.anchors
    ious = rotated_iou(targets.boxes, anchors)
    fits = ious / ious.amax(1, keepdim=True).clamp(min=1e-9)
    best, objects = functional.pad(fits, (0, 0, 0, 1)).max(0)  # a view may hold no object
    wanted = ((best - _NO_FIT) / (_FULL_FIT - _NO_FIT)).clamp(0, 1)
    positive = wanted > 0
    counted = positive | ~is_ignored(anchors, targets.ignored)

    losses = quality_focal_loss(guesses.logits, wanted) * counted
    objectness = _OBJECTNESS * losses.sum() / wanted.sum().clamp(min=_FEWEST)

    objects, weights = objects[positive], wanted[positive]
    errors = offset_loss(guesses.offsets[positive], targets.boxes[objects], anchors[positive])
    # Each object counts once, however many anchors fit it.
    totals = weights.new_zeros(len(targets.boxes)).index_add(0, objects, weights)
    return objectness, (errors * weights / totals[objects]).sum() / max(1, len(targets.boxes))


def quality_focal_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """For each logit, by how wrong it is, so that plain background adds next to nothing."""
    losses = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return losses * (logits.sigmoid() - wanted).square()
