"""The rotated box that every operator takes: a row (cx, cy, w, h, degrees).

On the screen x runs right and y down, from the outer corner of the first pixel. A box has its own
frame, with u along `w` and v along `h`, which turns counter-clockwise about the centre (cx, cy):

    o----> x       0 degrees          90 degrees
    |                                  +-------+
    v           +-------------+        |   u   |
    y           |      +--> u | h      |   ^   |
                |      v      |        |   +->v| w
                +-------------+        |       |
                       w               +-------+
                                           h

This is torchvision's CXCYWHR. Any angle is allowed, so one rectangle has many spellings:
(w, h, a), (w, h, a + 180) and (h, w, a + 90) all cover the same ground.
"""

import torch
from torch import Tensor

from insulab.errors import InputError

COLUMNS = ("cx", "cy", "w", "h", "degrees")


def turn(u: Tensor, v: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """An offset in a box's frame as an offset on the screen. With `-sin`, the way back."""
    return u * cos + v * sin, v * cos - u * sin


def check_columns(name: str, boxes: Tensor, columns: tuple[str, ...] = COLUMNS) -> None:
    if boxes.ndim != 2 or boxes.shape[1] != len(columns):
        raise InputError(
            f"`{name}` has shape {tuple(boxes.shape)}. Give one row ({', '.join(columns)}) a box."
        )


def lengthwise(boxes: Tensor) -> Tensor:
    """The same boxes with w >= h and an angle in [-90, 90), so that all strings lie one way."""
    cx, cy, w, h, degrees = boxes.unbind(-1)
    degrees = (degrees + 90 * (h > w) + 90) % 180 - 90
    return torch.stack([cx, cy, w.maximum(h), w.minimum(h), degrees], -1)


def upright(boxes: Tensor) -> Tensor:
    """The upright box around each, still as five numbers."""
    cx, cy, w, h, degrees = boxes.unbind(-1)
    cos, sin = degrees.deg2rad().cos().abs(), degrees.deg2rad().sin().abs()
    return torch.stack([cx, cy, w * cos + h * sin, w * sin + h * cos, torch.zeros_like(cx)], -1)


def grown(boxes: Tensor, factor: float) -> Tensor:
    return boxes * boxes.new_tensor([1, 1, factor, factor, 1])
