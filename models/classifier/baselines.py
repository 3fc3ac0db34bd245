"""The classifiers that MGFNet is compared with: any backbone, under a plain or a CSRA head."""

import torch
from torch import Tensor, nn

from insulab.errors import InputError
from insulab.models.classifier.network import Network, standardise
from insulab.models.pretrained import Backbone

_CSRA_WEIGHT = 0.1  # the CSRA paper's lambda for one head


class PlainHead(nn.Linear):
    def forward(self, pooled: Tensor) -> Tensor:
        return super().forward(pooled).unsqueeze(-2)


class CSRAHead(nn.Linear):
    """Class-specific residual attention: the mean score, plus a little of where it is highest."""

    def forward(self, places: Tensor) -> Tensor:
        scores = super().forward(places)
        attended = (scores.softmax(-2) * scores).sum(-2, keepdim=True)
        return scores.mean(-2, keepdim=True) + _CSRA_WEIGHT * attended


class Baseline(Network):
    def __init__(self, backbone: Backbone, defects: int, size: int, csra: bool) -> None:
        super().__init__(backbone.mean, backbone.std)
        self.backbone, self.csra = backbone.module, csra
        if csra and not hasattr(self.backbone, "forward_features"):
            raise InputError("model.kind=csra needs a backbone from timm.")
        try:
            with torch.no_grad():
                [features] = self.eval().embed(torch.zeros(1, size, size, 3))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"This backbone cannot take model.size={size}: {error}") from error
        self.heads = (CSRAHead if csra else PlainHead)(features.shape[-1], defects)
        self.train()

    def embed(self, patches: Tensor) -> tuple[Tensor, ...]:
        pixels = self.normalise(patches)
        if not self.csra:
            return (standardise(self.backbone(pixels)),)
        maps = self.backbone.forward_features(pixels)  # type: ignore[operator]
        if maps.ndim == 4 and getattr(self.backbone, "output_fmt", "NCHW") == "NCHW":
            maps = maps.movedim(1, -1)
        return (standardise(maps.flatten(1, -2)),)
