"""Greedy non-maximum suppression of rotated boxes.

The best boxes left are settled among themselves, a block at a time, and only the winners are
compared with the rest. Most pairs in a crowd of proposals are therefore never measured.
"""

import torch
from torch import Tensor

from insulab.errors import InputError
from insulab.models.ops.boxes import check_columns
from insulab.models.ops.iou import describe, overlaps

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

    described = describe(boxes)

    def clashes(better: Tensor, worse: Tensor) -> tuple[Tensor, Tensor]:
        """The places in `better` and in `worse` of the pairs that overlap too much."""
        found = [better.new_empty((2, 0))]
        for rows, columns, ious in overlaps(
            described[:, better], described[:, worse], iou_threshold
        ):
            clash = ious > iou_threshold
            if idxs is not None:
                clash &= idxs[better[rows]] == idxs[worse[columns]]
            found.append(torch.stack([rows, columns])[:, clash])
        rows, columns = torch.cat(found, dim=1)
        return rows, columns

    size = CPU_BLOCK if boxes.device.type == "cpu" else GPU_BLOCK
    waiting = scores.argsort(descending=True, stable=True)
    kept = [waiting[:0]]
    while len(waiting):
        block, waiting = waiting[:size], waiting[size:]
        kept.append(block[_settle(block, *clashes(block, block))])
        if most is not None and sum(map(len, kept)) >= most:
            break
        waiting = waiting[_all_but(waiting, clashes(kept[-1], waiting)[1])]
    return torch.cat(kept)[:most]


def _settle(block: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The mask of the boxes that no earlier, kept box clashes with.

    Each round fixes at least one more box, and usually nearly all of them.
    """
    ordered = rows < columns
    better, worse = rows[ordered], columns[ordered]
    keep = _all_but(block, worse)
    while not torch.equal(keep, revised := _all_but(block, worse[keep[better]])):
        keep = revised
    return keep


def _all_but(indices: Tensor, places: Tensor) -> Tensor:
    return torch.ones_like(indices, dtype=torch.bool).index_fill_(0, places, False)
