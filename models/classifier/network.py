"""What MGFNet and the baselines have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Output(NamedTuple):
    logits: Tensor  # (patches, heads, defects); the last head gives the verdict
    likeness: Tensor | None = None  # (patches,): MGFNet's KL term
    places: Sequence[Tensor] = ()  # maps of logits, (patches, defects, rows, columns)


class Network(nn.Module, ABC):
    """From uint8 patches, shaped (patches, height, width, 3), to a logit for each defect."""

    heads: nn.Module  # takes what `embed` gives; its initial weights are what GA-GD evolves
    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("std", 255 * torch.tensor(std))

    @abstractmethod
    def embed(self, patches: Tensor) -> tuple[Tensor, ...]: ...

    def forward(self, patches: Tensor, step: int | None = None) -> Output:
        return Output(self.heads(*self.embed(patches)))

    def normalise(self, patches: Tensor) -> Tensor:
        """The permutation copies nothing: pixels come channels-last, as convolutions like them."""
        return ((patches - self.mean) / self.std).permute(0, 3, 1, 2)


def standardise(features: Tensor) -> Tensor:
    """One scale for every stage of every backbone, so that one rate and one range of genes suit."""
    return functional.layer_norm(features.float(), features.shape[-1:])
