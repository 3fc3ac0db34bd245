"""Which classes lie under each cell of the finest level: a dense lesson, and a second opinion."""

import torch
from torch import Tensor, nn

from insulab.models.detector.anchors import STRIDES, laid_out
from insulab.models.detector.proposals import RARE, quality_focal_loss
from insulab.models.detector.targets import Targets, is_ignored, pasted
from insulab.models.ops import rotated_roi_align

_WIDTH = 64
_FEWEST = 20  # cells that a class counts as in a view


class Locator(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, _WIDTH, 1), nn.ReLU(True), nn.Conv2d(_WIDTH, classes, 1)
        )
        nn.init.constant_(self.layers[-1].get_parameter("bias"), RARE)

    def forward(self, finest: Tensor) -> Tensor:
        logits: Tensor = self.layers(finest)
        return logits.float()

    def within(self, finest: Tensor, views: Tensor, boxes: Tensor) -> Tensor:
        """(boxes, classes): how much of each box seems to be of each class."""
        rows = torch.cat([views[:, None], boxes], 1)
        return rotated_roi_align(self(finest).sigmoid(), rows, 1, 1 / STRIDES[0], 6).flatten(1)


def locating_loss(logits: Tensor, targets: Targets) -> Tensor:
    """Of one view's (classes, rows, columns). A small class counts as much as a large one."""
    (_, rows, columns), stride = logits.shape, STRIDES[0]
    shapes = pasted(targets, rows, columns, stride)
    wanted = torch.zeros_like(logits).index_add(0, targets.labels - 1, shapes).clamp(max=1)
    cells = laid_out(logits.new_tensor([[0, 0, stride, stride, 0]]), stride, rows, columns)
    counted = (wanted > 0) | ~is_ignored(cells, targets.ignored).view(rows, columns)
    losses = quality_focal_loss(logits, wanted) * counted
    return (losses.sum((1, 2)) / wanted.sum((1, 2)).clamp(min=_FEWEST)).sum()
