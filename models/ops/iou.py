"""Exact intersection over union of rotated boxes.

The usual method collects the corners of the intersection and sorts them. Where two edges almost
coincide, rounding decides which corners exist, and the area jumps. We look for no corners. In the
first box's frame, pressing the second box's outline into the first is a clamp of x and y, and the
pressed outline encloses the intersection. Its area, the integral of clamp(x) d clamp(y), is
continuous in every input, so a small rounding error stays small.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from insulab.models.ops.boxes import check_columns, turn

# Pairs at a time. This bounds the memory; a CPU wants them in its cache, a GPU wants few launches.
CPU_PAIRS, GPU_PAIRS = 2**13, 2**19
SIFTED_PER_MEASURED = 32


@torch.no_grad()
def rotated_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """The (N, M) IoUs of boxes (N, 5) and (M, 5): float64 if either is, else float32.

    A box with no area, or with a value that is not finite, overlaps nothing. There is no gradient.

    >>> bar = torch.tensor([[0.0, 0.0, 4.0, 1.0, 30.0]])
    >>> rotated_iou(bar, torch.tensor([[0.0, 0.0, 1.0, 4.0, 120.0], [0.0, 0.0, 2.0, 1.0, 30.0]]))
    tensor([[1.0000, 0.5000]])
    """
    check_columns("boxes1", boxes1)
    check_columns("boxes2", boxes2)
    dtype = torch.float64 if torch.float64 in (boxes1.dtype, boxes2.dtype) else torch.float32
    ious = boxes1.new_zeros((len(boxes1), len(boxes2)), dtype=dtype)
    first, second = describe(boxes1), describe(boxes2)
    for rows, columns in near_pairs(first, second):
        ious[rows, columns] = measure(first, second, rows, columns).to(dtype)
    return ious


@torch.no_grad()
def paired_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """The (N,) IoUs of each box with the one in the same row of `boxes2`."""
    return _iou(describe(boxes1)[:6], describe(boxes2)[:6]).nan_to_num().to(boxes1.dtype)


def shares_inside(boxes: Tensor, areas: Tensor) -> Tensor:
    """(N, M): how much of each box lies in each area."""
    ious, own = rotated_iou(boxes, areas), boxes[:, 2:4].prod(1, keepdim=True)
    return (ious * (own + areas[:, 2:4].prod(1)) / (1 + ious) / own).nan_to_num()


def describe(boxes: Tensor) -> Tensor:
    """(11, N): cx, cy, half of w, half of h, cos and sin; the upright bounds; the area.

    A box that overlaps nothing is a point. In float64, because the long sides of a thin box
    magnify the rounding of its angle.
    """
    usable = boxes.isfinite().all(dim=1) & (boxes[:, 2:4] > 0).all(dim=1)
    cx, cy, w, h, degrees = boxes.double().T.where(usable, 0)
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    dx, dy = (w * cos.abs() + h * sin.abs()) / 2, (w * sin.abs() + h * cos.abs()) / 2
    return torch.stack([cx, cy, w / 2, h / 2, cos, sin, cx - dx, cy - dy, cx + dx, cy + dy, w * h])


def near_pairs(
    first: Tensor, second: Tensor, above: float = 0.0
) -> Iterator[tuple[Tensor, Tensor]]:
    """Batches of (rows, columns) that hold every pair of described boxes with IoU > `above`."""
    batch = CPU_PAIRS if first.device.type == "cpu" else GPU_PAIRS
    width = max(1, min(second.shape[1], batch))
    height = batch * SIFTED_PER_MEASURED // width
    for top in range(0, first.shape[1], height):
        for left in range(0, second.shape[1], width):
            near = _near(first[6:, top : top + height], second[6:, left : left + width], above)
            for start in range(0, len(near), batch):
                rows, columns = near[start : start + batch].T
                yield rows + top, columns + left


def measure(first: Tensor, second: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The IoUs of these pairs of described boxes."""
    return _iou(first[:6, rows], second[:6, columns])


def _near(first: Tensor, second: Tensor, above: float) -> Tensor:
    """(pairs, 2): the pairs whose bounds and areas leave room for an IoU > `above`."""
    left1, top1, right1, bottom1, area1 = first[:, :, None]
    left2, top2, right2, bottom2, area2 = second[:, None, :]
    room: Tensor = right1.minimum(right2).sub_(left1.maximum(left2)).clamp_(min=0)
    room *= bottom1.minimum(bottom2).sub_(top1.maximum(top2))
    room.clamp_(max=area1).clamp_(max=area2)
    share = above / (1 + above)  # of the two areas' sum, that an intersection takes at that IoU
    return room.sub_(share * area1).sub_(share * area2).clamp_(min=0).nonzero()


def _iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of each described box with the one in the same place of `second`."""
    cx1, cy1, half_w1, half_h1, cos1, sin1 = first
    cx2, cy2, half_w2, half_h2, cos2, sin2 = second
    cx, cy = turn(cx2 - cx1, cy2 - cy1, cos1, -sin1)
    cos, sin = turn(cos2, sin2, cos1, sin1)  # of the difference of the angles
    u = torch.stack([-half_w2, half_w2, half_w2, -half_w2])
    v = torch.stack([-half_h2, -half_h2, half_h2, half_h2])
    x, y = turn(u, v, cos, sin)
    # Scaled so that the first box is the square from -1 to 1.
    covered = _area_in_square((x + cx) / half_w1, (y + cy) / half_h1)
    area1, area2 = 4 * half_w1 * half_h1, 4 * half_w2 * half_h2
    common: Tensor = (covered / 4 * area1).minimum(area1).minimum(area2)
    return common.div(area1 + area2 - common)


def _area_in_square(x: Tensor, y: Tensor) -> Tensor:
    """How much of the square from -1 to 1 each polygon (corners, N) covers."""
    next_x = x.roll(-1, dims=0)
    from_y, to_y, enters, leaves = _clamp_span(y, y.roll(-1, dims=0))
    from_x, to_x, enters, leaves = _clamp_span(x.lerp(next_x, enters), x.lerp(next_x, leaves))
    # The clamped x rests at `from_x`, moves evenly between `enters` and `leaves`, and rests again.
    mean_x = to_x.lerp(from_x, (enters + leaves) / 2)
    area = (mean_x * (to_y - from_y)).sum(dim=0)
    # Beside the square the terms cancel, up to rounding. Boxes that are apart must give 0.
    return area.where(area > 1e-14, 0)


def _clamp_span(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Both ends of a span clamped to [-1, 1], then how far along the span each is, from 0 to 1."""
    low, high, length = start.clamp(-1, 1), end.clamp(-1, 1), end - start
    # Any share will do for a span of no length: it adds nothing.
    enters, leaves = (((at - start) / length).nan_to_num_().clamp_(0, 1) for at in (low, high))
    return low, high, enters, leaves
