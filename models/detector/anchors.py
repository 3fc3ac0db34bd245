"""Anchors as data: rows of (dx, dy, w, h, degrees), with dx and dy in cells of their own grid.

An anchor's size picks its level of the pyramid, so any set of rows makes a working model.
"""

import math

import numpy as np
import torch
from scipy.cluster.vq import kmeans
from torch import Tensor

from insulab.models.ops.boxes import lengthwise
from insulab.models.ops.iou import paired_iou

STRIDES = (4, 8, 16, 32, 64)
_FINEST_SIZE = 32  # of an anchor on the finest level, as in Mask R-CNN
_COUNT = 15


def usual_anchors() -> Tensor:
    """Mask R-CNN's: 32 to 512 px, at 1:2, 1:1 and 2:1, upright."""
    roots = [math.sqrt(ratio) for ratio in (0.5, 1, 2)]
    sizes = [_FINEST_SIZE * stride // STRIDES[0] for stride in STRIDES]
    return torch.tensor([[0, 0, size / root, size * root, 0] for size in sizes for root in roots])


def kmeans_anchors(boxes: Tensor, count: int = _COUNT) -> Tensor:
    """Cluster centres of these shapes, smallest first."""
    _, _, long, short, degrees = lengthwise(boxes).double().unbind(1)
    # As a point (size, slimness at twice the angle), a shape has no seam at 90 degrees.
    slim, twice = (long / short).log(), 2 * degrees.deg2rad()
    points = torch.stack([(long * short).log(), slim * twice.cos(), slim * twice.sin()], 1).numpy()
    centres, _ = kmeans(points, min(count, len(points)), iter=5, rng=0)
    centres = np.resize(centres, (count, 3))  # few distinct shapes give fewer centres
    area, x, y = torch.from_numpy(centres[centres[:, 0].argsort()]).float().unbind(1)
    slim, zero = x.hypot(y), torch.zeros(count)
    sides = ((area + slim) / 2).exp(), ((area - slim) / 2).exp()
    # Rounded, so that every machine builds the same model.
    return torch.stack([zero, zero, *sides, y.atan2(x).rad2deg() / 2], 1).round(decimals=1)


def squared_up(anchors: Tensor) -> Tensor:
    """Each turned to the nearest right angle, so that a standing one still stands."""
    return torch.cat([anchors[:, :4], 90 * (anchors[:, 4:] / 90).round()], 1)


def levels_of(anchors: Tensor) -> Tensor:
    size = (anchors[:, 2] * anchors[:, 3]).sqrt()
    return (size / _FINEST_SIZE).log2().round().clamp(0, len(STRIDES) - 1).long()


def laid_out(anchors: Tensor, stride: int, rows: int, columns: int) -> Tensor:
    """The boxes of these anchors in every cell: (rows * columns * anchors, 5)."""
    boxes = anchors.expand(rows, columns, -1, -1).clone()
    boxes[..., 0] += torch.arange(columns, device=anchors.device)[:, None]
    boxes[..., 1] += torch.arange(rows, device=anchors.device)[:, None, None]
    boxes[..., :2] = (boxes[..., :2] + 0.5) * stride
    return boxes.reshape(-1, 5)


def best_overlaps(anchors: Tensor, boxes: Tensor) -> Tensor:
    """Each labelled box's best IoU with an anchor, taking each in the cell nearest to the box."""
    strides = anchors.new_tensor(STRIDES)[levels_of(anchors), None]
    placed = anchors.expand(len(boxes), -1, -1).clone()
    cells = (boxes[:, None, :2] / strides - anchors[:, :2]).floor()
    placed[..., :2] = (cells + 0.5 + anchors[:, :2]) * strides
    ious = paired_iou(placed.flatten(0, 1), boxes.repeat_interleave(len(anchors), 0))
    return ious.view(len(boxes), len(anchors)).amax(1)
