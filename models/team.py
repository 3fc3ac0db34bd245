"""The processes that train one model together: one alone, or torch.distributed's default group."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from timm.layers.norm_act import convert_sync_batchnorm
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel


class Team:
    def __init__(self) -> None:
        joined = distributed.is_initialized()
        self.rank = distributed.get_rank() if joined else 0
        self.size = distributed.get_world_size() if joined else 1
        self.share = slice(self.rank, None, self.size)

    def wrap(self, model: nn.Module, device: torch.device) -> nn.Module:
        """The model to call in training, which averages gradients over the team."""
        if self.size == 1:
            return model
        if device.type == "cuda":  # there is no synchronised batch norm for the CPU
            convert_sync_batchnorm(model)  # torch's would drop the activations in timm's norms
        # A phase may leave whole layers out.
        return DistributedDataParallel(model, find_unused_parameters=True)

    def apart(self, wrapped: nn.Module) -> AbstractContextManager[object]:
        """In this block gradients add up on each worker, and the next pass averages them."""
        return wrapped.no_sync() if isinstance(wrapped, DistributedDataParallel) else nullcontext()

    def align(self, model: nn.Module) -> None:
        """Give everyone the first worker's batch statistics, so that all score the same model."""
        if self.size > 1:
            for buffer in model.buffers():
                distributed.broadcast(buffer, 0)

    def gather(self, part: list[Any]) -> list[Any]:
        """Everyone's lists, joined, for everyone."""
        if self.size == 1:
            return part
        parts: list[Any] = [None] * self.size
        distributed.all_gather_object(parts, part)
        return [item for items in parts for item in items]
