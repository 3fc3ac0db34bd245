"""MGFNet, the multi-granularity fusion network.

    patch -> stem, stage 1 -> stage 2 -> stage 3 -> stage 4
                                 | m1       | m2       | m3
    steps 1, 2, 3:            max pool, then a classifier of its own
    step 4:                   attention, max pool, concatenate, the fused classifier; KL term

Beyond the paper, each granularity also has a locator, which learns where outlined defects are.
"""

from collections.abc import Sequence
from typing import cast

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn
from torch.nn import functional

from insulab.models.classifier.attention import RegionAttention
from insulab.models.classifier.divergence import likeness
from insulab.models.classifier.network import Network, Output, standardise
from insulab.models.pretrained import Backbone

STEPS = ("step1", "step2", "step3", "fusion")


class Heads(nn.Module):
    """The four classifiers."""

    def __init__(self, channels: Sequence[int], defects: int) -> None:
        super().__init__()
        self.channels = list(channels)
        self.steps = nn.ModuleList(nn.Linear(count, defects) for count in channels)
        self.fusion = nn.Linear(sum(channels), defects)

    def forward(self, pooled: Tensor, attended: Tensor) -> Tensor:
        parts = pooled.split(self.channels, -1)
        logits = [head(part) for head, part in zip(self.steps, parts, strict=True)]
        return torch.stack([*logits, self.fusion(attended)], -2)


class MGFNet(Network):
    heads: Heads

    def __init__(self, backbone: Backbone, defects: int, attention: bool) -> None:
        super().__init__(backbone.mean, backbone.std)
        resnet = cast(ResNet, backbone.module)
        channels = [cast(int, stage["num_chs"]) for stage in resnet.feature_info[-3:]]
        stem = [resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool]
        first, *rest = (resnet.get_submodule(f"layer{i}") for i in (1, 2, 3, 4))
        self.stages = nn.ModuleList([nn.Sequential(*stem, first), *rest])
        self.heads = Heads(channels, defects)
        self.attention = nn.ModuleList(
            RegionAttention(count) if attention else nn.Identity() for count in channels
        )
        self.locators = nn.ModuleList(nn.Conv2d(count, defects, 1) for count in channels)
        for locator in self.locators:
            nn.init.constant_(locator.get_parameter("bias"), -3)  # most places hold no defect

    def forward(self, patches: Tensor, step: int | None = None) -> Output:
        """One step of Algorithm 1 (0 to 3) with its one head, or all four in a single pass."""
        if step is not None and step < 3:
            features = self.granularities(patches, step + 1)[-1]
            logits = self.heads.steps[step](_pool(features))[:, None]
            return Output(logits, places=[self.locators[step](features)])
        maps = self.granularities(patches)
        if step == 3:
            return Output(self.fuse(self.attended(maps))[:, None], likeness(maps))
        logits = self.heads(*self._pooled(maps))
        if not self.training:
            return Output(logits)
        places = [locate(features) for locate, features in zip(self.locators, maps, strict=True)]
        return Output(logits, likeness(maps), places)

    def embed(self, patches: Tensor) -> tuple[Tensor, ...]:
        return self._pooled(self.granularities(patches))

    def granularities(self, patches: Tensor, count: int = 3) -> list[Tensor]:
        """The first `count` of m1, m2 and m3."""
        features, maps = self.normalise(patches), []
        for stage in self.stages[: count + 1]:
            features = stage(features)
            maps.append(features)
        return maps[1:]

    def attended(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [attend(features) for attend, features in zip(self.attention, maps, strict=True)]

    def fuse(self, maps: Sequence[Tensor]) -> Tensor:
        """Eq. 6."""
        logits: Tensor = self.heads.fusion(_pool(*maps))
        return logits

    def _pooled(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return _pool(*maps), _pool(*self.attended(maps))


def _pool(*maps: Tensor) -> Tensor:
    maxima = (functional.max_pool2d(features, features.shape[-2:]).flatten(1) for features in maps)
    return torch.cat([standardise(part) for part in maxima], 1)
