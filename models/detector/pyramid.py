"""From pixels to a feature pyramid: stem, attention, ResNet and FPN."""

from collections import OrderedDict
from itertools import pairwise
from typing import cast

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from insulab.errors import InputError
from insulab.models.detector.danet import DualAttention
from insulab.models.detector.settings import DetectorSettings
from insulab.models.pretrained import create_backbone, freeze

MULTIPLE = 32  # of an input's sides


class Pyramid(nn.Module):
    """Takes RGB from 0 to 255, shaped (photos, height, width, 3). Gives strides 4 to 64."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: DetectorSettings, channels: int) -> None:
        super().__init__()
        backbone = create_backbone(settings.backbone, settings.weights)
        if not isinstance(resnet := backbone.module, ResNet):
            raise InputError(f"A detector needs a timm ResNet, and {settings.backbone} is not one.")
        stem, *stages = (cast(int, stage["num_chs"]) for stage in resnet.feature_info)
        freeze(resnet, settings.freeze)
        _steady(resnet, settings.steadiness)
        if settings.deep_stem not in (None, isinstance(resnet.conv1, nn.Sequential)):
            resnet.set_submodule("conv1", _stem(stem, bool(settings.deep_stem)))
            resnet.bn1 = nn.BatchNorm2d(stem)
        self.register_buffer("mean", 255 * torch.tensor(backbone.mean))
        self.register_buffer("std", 255 * torch.tensor(backbone.std))
        self.resnet = resnet
        attends = settings.attention and settings.kind == "arg"
        self.attention = DualAttention(stem) if attends else nn.Identity()
        self.fpn = FeaturePyramidNetwork(stages, channels, LastLevelMaxPool(), nn.BatchNorm2d)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        resnet = self.resnet
        x = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)
        x = self.attention(resnet.act1(resnet.maxpool(resnet.bn1(resnet.conv1(x)))))
        stages = OrderedDict()
        for name in ("layer1", "layer2", "layer3", "layer4"):
            x = stages[name] = resnet.get_submodule(name)(x)
        return tuple(self.fpn(stages).values())


@torch.no_grad()
def _steady(resnet: ResNet, factor: float) -> None:
    """Enlarge the filters. Batch norm undoes it, so that only a step's effect on them shrinks."""
    for first, second in pairwise(m for m in resnet.modules() if not any(m.children())):
        if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
            first.weight *= factor
            second.get_buffer("running_mean").mul_(factor)
            second.get_buffer("running_var").mul_(factor**2)
            second.eps *= factor**2


def _stem(channels: int, deep: bool) -> nn.Module:
    if not deep:
        return nn.Conv2d(3, channels, 7, stride=2, padding=3, bias=False)
    half = channels // 2
    return nn.Sequential(
        *Conv2dNormActivation(3, half, stride=2),
        *Conv2dNormActivation(half, half),
        nn.Conv2d(half, channels, 3, padding=1, bias=False),
    )
