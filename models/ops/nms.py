"""Greedy non-maximum suppression of rotated boxes.

The best boxes left are settled among themselves, a block at a time, and only the winners are
compared with the rest. Most pairs in a crowd of proposals are therefore never measured.
"""

import torch
from torch import Tensor

from insulab.errors import InputError
from insulab.models.ops.boxes import check_columns
from insulab.models.ops.iou import describe, measure, near_pairs

CPU_BLOCK, GPU_BLOCK = 128, 2048


@torch.no_grad()
def rotated_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    idxs: Tensor | None = None,
    most: int | None = None,
) -> Tensor:
    """The indices of the boxes (N, 5) to keep, best score first; of equal scores, the earlier.

    A box is dropped when its IoU with a better, kept box is above `iou_threshold`. With `idxs`
    (N,), only boxes of the same class suppress each other, as in torchvision's `batched_nms`.
    With `most`, it stops when it has kept that many.

    >>> boxes = torch.tensor([[9.0, 9, 8, 2, 30], [9, 9, 2, 8, 120], [9, 9, 8, 2, -30]])
    >>> rotated_nms(boxes, torch.tensor([0.8, 0.9, 0.7]), 0.5)
    tensor([1, 2])
    """
    check_columns("boxes", boxes)
    for name, values in (("scores", scores), ("idxs", idxs)):
        if values is not None and values.shape != (len(boxes),):
            raise InputError(
                f"`{name}` has shape {tuple(values.shape)}. "
                f"Give one value for each of the {len(boxes)} boxes."
            )
    if not 0 <= iou_threshold <= 1:
        raise InputError(f"`iou_threshold` is {iou_threshold}. Give a value from 0 to 1.")
    if most is not None and most < 0:
        raise InputError(f"`most` is {most}. Give a count of boxes.")

    # From here on, a box is known by its rank.
    order = scores.argsort(descending=True, stable=True)
    described, kinds = describe(boxes[order]), None if idxs is None else idxs[order]

    def clashes(better: Tensor, worse: Tensor) -> tuple[Tensor, Tensor]:
        """The places in `better` and in `worse` of the pairs where one would drop the other."""
        first, second = described[:, better], described[:, worse]
        found = [better.new_empty((2, 0))]
        for rows, columns in near_pairs(first, second, iou_threshold):
            rivals = better[rows] < worse[columns]
            if kinds is not None:
                rivals &= kinds[better[rows]] == kinds[worse[columns]]
            pairs = torch.stack([rows, columns])[:, rivals]
            found.append(pairs[:, measure(first, second, *pairs) > iou_threshold])
        rows, columns = torch.cat(found, dim=1)
        return rows, columns

    size = CPU_BLOCK if boxes.device.type == "cpu" else GPU_BLOCK
    waiting = torch.arange(len(boxes), device=boxes.device)
    kept = [waiting[:0]]
    while len(waiting):
        block, waiting = waiting[:size], waiting[size:]
        kept.append(block[_settle(block, *clashes(block, block))])
        if most is not None and sum(map(len, kept)) >= most:
            break
        waiting = waiting[_all_but(waiting, clashes(kept[-1], waiting)[1])]
    return order[torch.cat(kept)[:most]]


def _settle(block: Tensor, better: Tensor, worse: Tensor) -> Tensor:
    """The mask of the boxes that no earlier, kept box clashes with.

    Each round fixes at least one more box, and usually nearly all of them.
    """
    keep = _all_but(block, worse)
    while not torch.equal(keep, revised := _all_but(block, worse[keep[better]])):
        keep = revised
    return keep


def _all_but(indices: Tensor, places: Tensor) -> Tensor:
    return torch.ones_like(indices, dtype=torch.bool).index_fill_(0, places, False)
