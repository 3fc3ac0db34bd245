"""The optimiser and its learning rate."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from insulab.models.settings import TrainSettings

_WARM_UP = 0.08  # of the whole training


def make_optimiser(weights: Iterable[Tensor], settings: TrainSettings) -> torch.optim.Optimizer:
    lr, momentum, decay = settings.lr, settings.momentum, settings.weight_decay
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(weights, lr, (momentum, 0.999), weight_decay=decay, fused=True)
    # Fused SGD crashes when successive updates touch different parameters, as Algorithm 1's do.
    return torch.optim.SGD(weights, lr, momentum, weight_decay=decay, foreach=True)


def learning_rate(settings: TrainSettings, epochs_done: float) -> float:
    """A function of progress alone, so that resuming has no schedule to restore."""
    if settings.lr_schedule == "paper":
        return settings.lr * 0.9 ** max(0, math.floor((epochs_done - 18) / 2))
    progress = epochs_done / settings.epochs
    return settings.lr * min(1, progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2
