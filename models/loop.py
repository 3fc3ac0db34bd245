"""The one training loop. Sweep trials and the final training run it, alone or under DDP."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from insulab.datasets.sample import Split
from insulab.errors import InsulabError
from insulab.models.ahead import ahead
from insulab.models.hardware import Hardware
from insulab.models.optimiser import learning_rate, make_optimiser
from insulab.models.settings import TrainSettings
from insulab.models.task import Batch, RunsOnMps, Task
from insulab.models.team import Team

Part = tuple[Batch, float]  # some of a batch, and the weight of its loss


class Diverged(InsulabError):
    """These settings do not train."""


class Pass(NamedTuple):
    steps: int
    loss: float


@dataclass(frozen=True)
class Epoch:
    """A row of the `epochs` table."""

    epoch: int
    steps: int
    loss: float
    value: float
    metrics: dict[str, float]
    seconds: float


def best_epoch(history: Iterable[Epoch]) -> Epoch:
    """Among equals the latest, which has settled most."""
    return max(history, key=lambda epoch: (epoch.value, epoch.epoch))


def initial_model(task: Task, seed: int, start: Mapping[str, Tensor] | None = None) -> nn.Module:
    """The task's model for this seed, with the `start` weights in place of its own."""
    torch.manual_seed(seed)
    model = task.build()
    model.load_state_dict({**model.state_dict(), **(start or {})})
    return model


class Trainer:
    """Trains an epoch at a time. The seed and the epoch's number alone decide its batches."""

    def __init__(
        self, task: Task, model: nn.Module, settings: TrainSettings, seed: int, mps: bool = False
    ) -> None:
        self.task, self.settings, self.seed = task, settings, seed
        self.team = Team()
        mps = mps and self.team.size == 1 and isinstance(task, RunsOnMps) and task.runs_on_mps
        self.hardware = Hardware.detect(settings.precision, mps)
        self.model = self.hardware.place(model)
        self._wrapped = self.team.wrap(self.model, self.hardware.device)
        # The optimiser gets flat views of the weights: the fused ones would copy every
        # channels-last tensor there and back in each update, which costs an eighth of the time.
        self._views = {p: _flat(p) for p in self.model.parameters() if p.requires_grad}
        self.optimiser = make_optimiser(self._views.values(), settings)
        self._scaler = torch.amp.GradScaler(enabled=self.hardware.dtype == torch.float16)
        self.history: list[Epoch] = []
        self.per_second = 0.0  # items, in the last `predict`

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.settings.epochs

    def run_epoch(self) -> Epoch:
        """Train one more epoch, and score it on the validation split."""
        started, number = time.perf_counter(), len(self.history) + 1
        steps, loss = self.train(number - 1)
        with self.hardware.autocast():
            metrics = self.task.score(self.predict("val"))
        if not math.isfinite(value := metrics[self.task.metric]):
            raise Diverged(f"The validation score became {value} in epoch {number}.")
        seconds = time.perf_counter() - started
        epoch = Epoch(number, number * steps, loss, value, metrics, seconds)
        self.history.append(epoch)
        return epoch

    def train(self, done: int, steps: int | None = None) -> Pass:
        """One pass over the training split, after `done` earlier ones, or its first `steps`."""
        rng = np.random.default_rng([self.seed, done])
        torch.manual_seed(int(rng.integers(2**62)) + self.team.rank)
        order, size = rng.permutation(self.task.size("train")).tolist(), self.settings.batch_size
        batches = [order[first : first + size] for first in range(0, len(order), size)[:steps]]

        self.model.train()
        total = torch.zeros((), device=self.hardware.device)
        threads = 1 if self.hardware.device.type == "cpu" else torch.get_num_threads()
        for step, parts in enumerate(ahead(partial(self._load, done), batches, threads)):
            for group in self.optimiser.param_groups:
                group["lr"] = learning_rate(self.settings, done + (step + 0.5) / len(batches))
            total += self._step(parts)
        loss = float(np.mean(self.team.gather([total.item()]))) / len(batches)
        if not math.isfinite(loss):
            raise Diverged(f"The loss became {loss} in epoch {done + 1}. Lower train.lr.")
        self.team.align(self.model)
        return Pass(len(batches), loss)

    def step(self, batch: Batch) -> Tensor:
        """Every phase's update on a loaded batch, at the present learning rate. Gives the loss."""
        return self._step([(batch, 1.0)])

    def predict(self, split: Split) -> list[Any]:
        """The whole team's predictions, each item once."""
        self.model.eval()
        started = time.perf_counter()
        with torch.no_grad():
            predictions = self.team.gather(self.task.predict(self.model, split, self.team.share))
        self.per_second = len(predictions) / (time.perf_counter() - started)
        return predictions

    def weights(self) -> dict[str, Tensor]:
        """The model's state as it is now, ready for safetensors."""
        return copied(self.model.state_dict())

    def _load(self, done: int, indices: list[int]) -> list[Part]:
        """This worker's parts of a batch, with the weights that make DDP's mean the batch's."""
        passes = min(self.settings.accumulate, math.ceil(len(indices) / self.team.size))
        parts = []
        for mine in (indices[self.team.share][first::passes] for first in range(passes)):
            # A worker that is left without examples must still join the pass: it adds zero.
            batch = self.task.batch("train", mine or indices[:1], (self.seed, done))
            placed = tuple(t.to(self.hardware.device) for t in batch)
            parts.append((placed, len(mine) * self.team.size / len(indices)))
        return parts

    def _step(self, parts: Sequence[Part]) -> Tensor:
        return torch.stack([self._update(parts, phase) for phase in self.task.phases]).sum()

    def _update(self, parts: Sequence[Part], phase: str) -> Tensor:
        # Layers that this phase leaves out must have no gradient, or momentum would move them.
        for parameter in self._views:
            parameter.grad = None
        with self.team.apart(self._wrapped):
            earlier = [self._backward(*part, phase) for part in parts[:-1]]
        loss = sum(earlier, self._backward(*parts[-1], phase))
        for parameter, view in self._views.items():
            view.grad = None if parameter.grad is None else _flat(parameter.grad)
        self._scaler.step(self.optimiser)
        self._scaler.update()
        return loss

    def _backward(self, batch: Batch, weight: float, phase: str) -> Tensor:
        with self.hardware.autocast():
            loss = weight * self.task.loss(self._wrapped, batch, phase)
        self._scaler.scale(loss).backward()
        return loss.detach()


def copied(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    contiguous = torch.contiguous_format
    return {name: t.to("cpu", copy=True, memory_format=contiguous) for name, t in tensors.items()}


def _flat(tensor: Tensor) -> Tensor:
    """The tensor's memory, in the order it is stored. A gradient is stored as its weight is."""
    return tensor.detach().as_strided((tensor.numel(),), (1,))
