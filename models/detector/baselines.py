"""torchvision's detectors with their own settings, on our backbone and behind our interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import box_convert

from insulab.datasets.geometry import tightest_box, trace
from insulab.datasets.tiles import BEYOND
from insulab.models.detector.network import LEAST_SCORE, Network
from insulab.models.detector.pyramid import Pyramid
from insulab.models.detector.settings import DetectorSettings
from insulab.models.detector.targets import MASK_FRAME, Found, Targets, pasted, reframed
from insulab.models.ops.boxes import grown

_CHANNELS = 256
_KINDS = {
    "box": ("loss_box_reg", "loss_rpn_box_reg", "bbox_regression"),
    "class": ("loss_classifier", "loss_objectness", "classification"),
    "mask": ("loss_mask",),
}


class Baseline(Network):
    """It knows no area to ignore. A rotated box is the tightest around its mask, if it has one."""

    def __init__(self, settings: DetectorSettings, classes: int, masks: bool) -> None:
        super().__init__()
        self._masks = masks
        self._square = settings.size if settings.kind == "ssd" else None
        self.model = _create(settings, 1 + classes, masks)
        self.model.transform = _AsGiven(0, 0, [0] * 3, [1] * 3)

    def forward(self, pixels: Tensor, targets: Sequence[Targets]) -> dict[str, Tensor]:
        self.model.train()  # it gives losses in no other mode
        self.model.get_submodule("backbone").train(self.training)  # which has all the batch norms
        wanted = [self._target(own, *pixels.shape[1:3]) for own in targets]
        losses = self.model(self._images(pixels), wanted)
        zero = pixels.new_zeros((), dtype=torch.float32)
        return {k: sum((losses.get(n, 0) for n in names), zero) for k, names in _KINDS.items()}

    def detect(self, pixels: Tensor, least_score: float = LEAST_SCORE) -> list[Found]:
        self.model.eval()
        return [_found(output, least_score) for output in self.model(self._images(pixels))]

    def _images(self, pixels: Tensor) -> list[Tensor]:
        images = pixels.permute(0, 3, 1, 2).float()
        if self._square:
            beside, below = (self._square - side for side in (images.shape[3], images.shape[2]))
            images = functional.pad(images, (0, beside, 0, below), value=BEYOND[0])
        return list(images)

    def _target(self, own: Targets, height: int, width: int) -> dict[str, Tensor]:
        target = {"boxes": box_convert(own.bounds[:, :4], "cxcywh", "xyxy"), "labels": own.labels}
        if self._masks:
            target["masks"] = (pasted(own, height, width) > 0.5).byte()
        return target


class _AsGiven(GeneralizedRCNNTransform):  # type: ignore[misc]
    """Views and tiles already have their scale, and the pyramid normalises them."""

    def resize(self, image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
        return image, target


class _Backbone(nn.Module):
    out_channels = _CHANNELS

    def __init__(self, settings: DetectorSettings, first_level: int) -> None:
        super().__init__()
        self.pyramid, self._first = Pyramid(settings, _CHANNELS), first_level

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        levels = self.pyramid(images.permute(0, 2, 3, 1).contiguous())[self._first :]
        return {str(number): level for number, level in enumerate(levels)}


def _create(settings: DetectorSettings, classes: int, masks: bool) -> nn.Module:
    model: nn.Module
    if settings.kind == "ssd":
        backbone: Any = _Backbone(settings, 1)
        backbone.out_channels = [_CHANNELS] * 4
        boxes, square = DefaultBoxGenerator([[2, 3]] * 4, 0.05, 0.7), (settings.size,) * 2
        model = detection.ssd.SSD(backbone, boxes, square, classes)
    elif settings.kind == "retinanet":
        sizes = [[int(side * 2 ** (i / 3)) for i in range(3)] for side in (32, 64, 128, 256)]
        anchors = detection.anchor_utils.AnchorGenerator(sizes, [[0.5, 1, 2]] * 4)
        backbone = _Backbone(settings, 1)
        model = detection.RetinaNet(backbone, classes, anchor_generator=anchors)
    else:
        kind = detection.MaskRCNN if masks else detection.FasterRCNN
        model = kind(_Backbone(settings, 0), classes)
    return model


def _found(output: dict[str, Tensor], least_score: float) -> Found:
    sides = output["boxes"][:, 2:] - output["boxes"][:, :2]
    kept = (output["scores"] >= least_score) & (output["labels"] > 0) & (sides > 0).all(1)
    bounds = functional.pad(box_convert(output["boxes"][kept].float(), "xyxy", "cxcywh"), (0, 1))
    boxes, frames, masks = bounds.clone(), grown(bounds, MASK_FRAME), None
    if "masks" in output and kept.any():
        drawn = output["masks"][kept, 0].float()
        for box, mask in zip(boxes, drawn.cpu().numpy(), strict=True):
            if pieces := trace(mask > 0.5):
                box[:] = box.new_tensor(tightest_box(np.concatenate(pieces)))
        height, width = drawn.shape[1:]
        whole = bounds.new_tensor([width / 2, height / 2, width, height, 0]).expand_as(bounds)
        masks = reframed(drawn, whole, frames, 128, 128)
    return Found(boxes, bounds, output["labels"][kept], output["scores"][kept], frames, masks)
