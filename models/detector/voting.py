"""Each box that survives suppression becomes the mean of those that agree with it."""

import torch
from torch import Tensor

from insulab.models.detector.coder import decode, encode
from insulab.models.ops import rotated_iou
from insulab.models.ops.boxes import lengthwise

_AGREE = 0.4  # IoU


def voted(
    boxes: Tensor, bounds: Tensor, scores: Tensor, kinds: Tensor, kept: Tensor
) -> tuple[Tensor, Tensor]:
    """The rotated and the upright box of each row in `kept`. Votes count by their scores."""
    winners = boxes[kept]
    agree = (rotated_iou(winners, boxes) > _AGREE) & (kinds[kept, None] == kinds)
    places, voters = agree.nonzero().T
    # As offsets, since a mean of angles would have a seam.
    offsets = [encode(own[voters], own[kept[places]]) for own in (boxes, bounds)]
    scores = scores.clamp(min=torch.finfo(scores.dtype).tiny)  # where all are 0, they count alike
    weights = scores[voters] / (agree * scores).sum(1)[places]
    rotated, upright = (
        torch.zeros_like(winners).index_add(0, places, weights[:, None] * own) for own in offsets
    )
    return lengthwise(decode(rotated, winners)), decode(upright, bounds[kept])
