"""The network that a study's `model` section describes."""

from torch import Tensor

from insulab.models.detector.baselines import Baseline
from insulab.models.detector.network import ArgMaskRCNN, Network
from insulab.models.detector.settings import DetectorSettings


def has_masks(settings: DetectorSettings) -> bool:
    return settings.kind in ("arg", "mask-rcnn")


def build_network(
    settings: DetectorSettings, classes: int, anchors: Tensor, masks: bool
) -> Network:
    """`masks` is whether it has outlines to learn from. Without them, it gives none."""
    if settings.kind == "arg":
        return ArgMaskRCNN(settings, classes, anchors, masks)
    return Baseline(settings, classes, masks)
