"""MGFNet, the multi-granularity fusion network.

    patch -> stem, stage 1 -> stage 2 -> stage 3 -> stage 4
                                 | m1       | m2       | m3
    steps 1, 2, 3:            max pool, then a classifier of its own
    step 4:                   attention, max pool, concatenate, the fused classifier; KL term

Every classifier gives one logit for each defect class: is that defect in the patch?
"""

from collections.abc import Sequence
from typing import NamedTuple, Self, cast

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn
from torch.nn import functional

from insulab.errors import InputError
from insulab.models.classifier.attention import RegionAttention
from insulab.models.classifier.divergence import likeness
from insulab.models.classifier.settings import MGFNetSettings
from insulab.models.pretrained import create_backbone

HEADS = ("step1", "step2", "step3", "fusion")


class Output(NamedTuple):
    logits: Tensor  # (patches, heads, defects)
    likeness: Tensor | None  # (patches,), from the steps that have a KL term
    places: list[Tensor]  # for each granularity, a map of logits for each defect


class Heads(nn.Module):
    """The four classifiers. Their initial weights are what GA-GD evolves."""

    def __init__(self, channels: Sequence[int], defects: int) -> None:
        super().__init__()
        self.channels = list(channels)
        self.steps = nn.ModuleList(nn.Linear(count, defects) for count in channels)
        self.fusion = nn.Linear(sum(channels), defects)

    def forward(self, pooled: Tensor, attended: Tensor) -> Tensor:
        parts = pooled.split(self.channels, -1)
        logits = [head(part) for head, part in zip(self.steps, parts, strict=True)]
        return torch.stack([*logits, self.fusion(attended)], -2)


class MGFNet(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: ResNet, defects: int, attention: bool, freeze: int) -> None:
        super().__init__()
        channels = [cast(int, stage["num_chs"]) for stage in backbone.feature_info[-3:]]
        stem = [backbone.conv1, backbone.bn1, backbone.act1, backbone.maxpool]
        first, *rest = (backbone.get_submodule(f"layer{i}") for i in (1, 2, 3, 4))
        self.stages = nn.ModuleList([nn.Sequential(*stem, first), *rest])
        self.heads = Heads(channels, defects)
        self.attention = nn.ModuleList(
            RegionAttention(count) if attention else nn.Identity() for count in channels
        )
        self.locators = nn.ModuleList(nn.Conv2d(count, defects, 1) for count in channels)
        for locator in self.locators:
            nn.init.constant_(locator.get_parameter("bias"), -3)  # most places hold no defect
        self.freeze = freeze
        self.stages[:freeze].requires_grad_(False)
        config = getattr(backbone, "pretrained_cfg")  # noqa: B009 (timm adds it after __init__)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(config[name]))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.stages[: self.freeze].eval()  # frozen weights keep their batch statistics too
        return self

    def forward(self, patches: Tensor, step: int | None = None) -> Output:
        """One step of Algorithm 1 (0 to 3) with its one head, or all four in a single pass."""
        if step is not None and step < 3:
            features = self.granularities(patches, step + 1)[-1]
            logits = self.heads.steps[step](_pool(features))[:, None]
            return Output(logits, None, [self.locators[step](features)])
        maps = self.granularities(patches)
        if step == 3:
            return Output(self.heads.fusion(self._attend(maps))[:, None], likeness(maps), [])
        places = [locate(features) for locate, features in zip(self.locators, maps, strict=True)]
        return Output(self.heads(*self.pool(maps)), likeness(maps), places)

    def granularities(self, patches: Tensor, count: int = 3) -> list[Tensor]:
        """m1, m2 and m3 of uint8 patches, shaped (patches, height, width, 3)."""
        features = ((patches - self.mean) / self.std).permute(0, 3, 1, 2)
        maps = []
        for stage in self.stages[: count + 1]:
            features = stage(features)
            maps.append(features)
        return maps[1:]

    def pool(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """What `Heads` takes."""
        return torch.cat([_pool(features) for features in maps], 1), self._attend(maps)

    def _attend(self, maps: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.attention, maps, strict=True)
        return torch.cat([_pool(attend(features)) for attend, features in pairs], 1)


def build_mgfnet(settings: MGFNetSettings, defects: int) -> MGFNet:
    backbone = create_backbone(settings.backbone, settings.weights)
    if not isinstance(backbone, ResNet):
        raise InputError(
            f"model.backbone: MGFNet needs a ResNet, such as resnet50.a1_in1k, "
            f"and {settings.backbone} is a {type(backbone).__name__}."
        )
    return MGFNet(backbone, defects, settings.attention, settings.freeze)


def _pool(features: Tensor) -> Tensor:
    # Maxima are all large and positive. Standardising them puts every stage of every backbone on
    # one scale, so that one learning rate and one range of genes suit them all.
    maxima = functional.max_pool2d(features, features.shape[-2:]).flatten(1).float()
    return functional.layer_norm(maxima, maxima.shape[1:])
