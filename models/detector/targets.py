"""What a detector is given to learn from, and what it gives back, for one view."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from insulab.models.ops.boxes import grown, turn
from insulab.models.ops.iou import shares_inside

# A mask covers its rotated box grown by this much, so that it can mend a box that is too tight.
MASK_FRAME = 1.25


class Targets(NamedTuple):
    boxes: Tensor  # (objects, 5)
    bounds: Tensor  # (objects, 5): upright
    labels: Tensor  # from 1; 0 is the background
    masks: Tensor  # (objects, side, side), each in its box's frame; -1 where only a box is known
    hints: Tensor  # (objects, tries, 5): boxes near each object, as proposals to start from
    ignored: Tensor  # (areas, 5): neither objects nor background


class Found(NamedTuple):
    boxes: Tensor
    bounds: Tensor
    labels: Tensor
    scores: Tensor
    frames: Tensor
    masks: Tensor | None = None  # probabilities, each filling its row of `frames`


def is_ignored(boxes: Tensor, areas: Tensor) -> Tensor:
    """Whether over half of each box lies in one of the areas."""
    return (shares_inside(boxes, areas) > 0.5).any(1)


def pasted(targets: Targets, rows: int, columns: int, stride: int = 1) -> Tensor:
    """Each object's mask over the whole view. An object that has only a box fills it."""
    boxes, masks, width, height = targets.boxes, targets.masks, columns * stride, rows * stride
    if not len(boxes):
        return boxes.new_zeros(0, rows, columns)
    frames = torch.where(masks[:, :1, 0] < 0, boxes, grown(boxes, MASK_FRAME))
    whole = boxes.new_tensor([width / 2, height / 2, width, height, 0]).expand_as(frames)
    return reframed(masks.abs(), frames, whole, rows, columns)


def reframed(masks: Tensor, frames: Tensor, to: Tensor, rows: int, columns: int) -> Tensor:
    """Each mask, which fills one rotated box, as it is seen from another."""
    angle, between = frames[:, 4:].deg2rad(), (to[:, 4:] - frames[:, 4:]).deg2rad()
    half_w, half_h, zero = to[:, 2:3] / 2, to[:, 3:4] / 2, torch.zeros_like(angle)
    columns_of_matrix = (
        turn(half_w, zero, between.cos(), between.sin()),
        turn(zero, half_h, between.cos(), between.sin()),
        turn(to[:, :1] - frames[:, :1], to[:, 1:2] - frames[:, 1:2], angle.cos(), -angle.sin()),
    )
    matrix = torch.stack([torch.cat(pair, 1) for pair in columns_of_matrix], 2)
    with torch.autocast(masks.device.type, enabled=False):
        size = [len(masks), 1, rows, columns]
        grid = functional.affine_grid(matrix / (frames[:, 2:4, None] / 2), size, False)
        return functional.grid_sample(masks[:, None].float(), grid, align_corners=False)[:, 0]
