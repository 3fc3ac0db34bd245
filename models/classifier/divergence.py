"""The KL term (MGFNet's Eq. 4), which pushes the granularities to look at different places."""

import math
from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor
from torch.nn import functional


def spatial_distribution(features: Tensor, grid: Sequence[int]) -> Tensor:
    """Where a map is active: (batch, cells), each row positive and summing to 1."""
    energy = features.mean(1, keepdim=True).float().clamp_min(0)
    cells = functional.adaptive_avg_pool2d(energy, (grid[0], grid[1])).flatten(1) + 1e-6
    return cells / cells.sum(1, keepdim=True)


def likeness(maps: Sequence[Tensor]) -> Tensor:
    """For each patch: 1 when all maps are active in the same places, 0 when no two share any.

    The paper maximises KL(p, q), which has no upper bound and so diverges. Each side's KL to the
    pair's mean (the Jensen-Shannon divergence) pulls the same way and never exceeds ln 2.
    """
    grid = maps[-1].shape[-2:]
    pairs = combinations([spatial_distribution(features, grid) for features in maps], 2)
    divergences = [(_kl(p, (p + q) / 2) + _kl(q, (p + q) / 2)) / 2 for p, q in pairs]
    return 1 - torch.stack(divergences).mean(0) / math.log(2)


def _kl(p: Tensor, q: Tensor) -> Tensor:
    return (p * (p / q).log()).sum(1)
