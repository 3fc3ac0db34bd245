"""Rotated boxes as offsets from other boxes (Eq. 7)."""

import math

import torch
from torch import Tensor

from insulab.models.ops.boxes import turn

_LARGEST_STEP = math.log(1000 / 16)  # an untrained head must not overflow a side


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    """Offsets in each reference's own frame, with the side order that needs the smaller turn."""
    cx, cy, w, h, degrees = references.unbind(-1)
    difference = boxes[..., 4] - degrees
    quarters = (difference / 90).round()
    sides = torch.where((quarters % 2 == 1)[..., None], boxes[..., [3, 2]], boxes[..., 2:4])
    angle = degrees.deg2rad()
    u, v = turn(boxes[..., 0] - cx, boxes[..., 1] - cy, angle.cos(), -angle.sin())
    scales = (sides / references[..., 2:4]).log().unbind(-1)
    return torch.stack([u / w, v / h, *scales, (difference - 90 * quarters).deg2rad()], -1)


def decode(offsets: Tensor, references: Tensor) -> Tensor:
    cx, cy, w, h, degrees = references.unbind(-1)
    angle = degrees.deg2rad()
    dx, dy = turn(offsets[..., 0] * w, offsets[..., 1] * h, angle.cos(), angle.sin())
    sides = references[..., 2:4] * offsets[..., 2:4].clamp(-_LARGEST_STEP, _LARGEST_STEP).exp()
    return torch.stack(
        [cx + dx, cy + dy, *sides.unbind(-1), degrees + offsets[..., 4].rad2deg()], -1
    )


def offset_loss(offsets: Tensor, boxes: Tensor, references: Tensor) -> Tensor:
    """For each box. The angle counts by how long the box is, since a square's is arbitrary."""
    errors = (offsets - encode(boxes, references)).abs()
    slimness = 1 - boxes[:, 2:4].amin(1) / boxes[:, 2:4].amax(1)
    return errors[:, :4].sum(1) + 2 * slimness * errors[:, 4]
