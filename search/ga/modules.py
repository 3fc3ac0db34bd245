"""GA-GD for any `torch.nn.Module`, loss and data, without a study."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import pandas as pd
import pyarrow as pa
import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torch.utils.data import Dataset, default_collate

from insulab.analysis.frames import to_frame
from insulab.datasets.sample import Split
from insulab.errors import InputError
from insulab.models.settings import Recipe, TrainSettings
from insulab.models.task import Batch, Task
from insulab.search.ga.alone import evolve_alone, on_ray
from insulab.search.ga.settings import EvolveSettings
from insulab.search.ga.subject import Subject
from insulab.store.tables import EVALUATIONS

Criterion = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Evolved:
    model: nn.Module  # with the winner's initial weights, ready to be trained
    settings: dict[str, float]  # the winner's learning settings, where any evolved
    loss: float  # its validation loss after the short run
    default_loss: float | None
    remarks: list[str]
    evaluations: pd.DataFrame


def ga_gd(
    build: Callable[[], nn.Module],
    loss: Criterion,
    train: Dataset[Any],
    val: Dataset[Any],
    *,
    training: Mapping[str, Any] | None = None,
    workers: int = 0,
    seed: int = 0,
    **evolve: Any,
) -> Evolved:
    """Evolve the initial weights of the model that `build` makes; by default all of them.

    The data sets give (input, target), and `loss(model(inputs), targets)` is a mean. `training`
    and `evolve` take the keys of a study's `train` and `evolve` sections. With `workers`, the work
    goes to the Ray that this process has joined, or else to a private one.
    """
    try:
        recipe = Recipe(seed=seed, train=TrainSettings(**(training or {})))
        settings = EvolveSettings(**{"layers": [""], **evolve})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"ga_gd: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if not settings.generations or any(key.startswith("model.") for key in settings.settings):
        raise InputError("ga_gd needs a generation or more, and evolves only `train.` settings.")
    subject = module_subject(build, loss, train, val, recipe)
    with on_ray(workers) if workers else nullcontext() as pool:
        genes, outcome, rows = evolve_alone(subject, settings, pool)
    torch.manual_seed(seed)
    model = build()
    model.load_state_dict(genes.state, strict=False)
    losses = outcome["winner"]["value"], outcome["default_value"]
    table = to_frame(pa.Table.from_pylist(rows, EVALUATIONS.schema))
    return Evolved(model, genes.settings, *losses, outcome["remarks"], table)


def module_subject(
    build: Callable[[], nn.Module],
    loss: Criterion,
    train: Dataset[Any],
    val: Dataset[Any],
    recipe: Recipe,
) -> Subject:
    data: dict[Split, Any] = {"train": train, "val": val}
    if empty := [split for split, examples in data.items() if not len(examples)]:
        raise InputError(f"ga_gd: the {empty[0]} data set is empty.")
    task = _BatchedModule(build, loss, data)
    kind = _BatchedModule if task.can_batch() else _Module
    return Subject(recipe, partial(_task, kind(build, loss, data)))


def _task(task: "_Module", settings: object) -> Task:
    return cast(Task, task)


@dataclass(frozen=True)
class _Module:
    """As much of a `Task` as GA-GD calls."""

    make: Callable[[], nn.Module]
    criterion: Criterion
    data: Mapping[Split, Any]
    phases = ("only",)

    def build(self) -> nn.Module:
        return self.make()

    def size(self, split: Split) -> int:
        return len(self.data[split])

    def batch(self, split: Split, indices: Sequence[int], seed: Sequence[int] | None) -> Batch:
        with torch.random.fork_rng([]):  # a data set may augment, and all must see the same
            torch.manual_seed(hash((*(seed or ()), *indices)) % 2**63)
            return tuple(default_collate([self.data[split][index] for index in indices]))

    def loss(self, model: nn.Module, batch: Batch, phase: str) -> Tensor:
        return self.criterion(model(*batch[:-1]), batch[-1])


class _BatchedModule(_Module):
    """The whole module is the head, and its inputs are the features."""

    head = ""

    def features(self, model: nn.Module, batch: Batch) -> Batch:
        return batch

    def head_loss(self, head: Callable[..., Tensor], features: Batch) -> Tensor:
        return self.criterion(head(*features[:-1]), features[-1])

    def can_batch(self) -> bool:
        """Not with running statistics or frozen weights, nor where `vmap` cannot follow it.

        Convolutions are faster one model at a time.
        """
        model, batch = self.make(), self.batch("train", [0, 0], None)
        convolves = any(isinstance(m, nn.modules.conv._ConvNd) for m in model.modules())
        if (
            convolves
            or list(model.buffers())
            or not all(p.requires_grad for p in model.parameters())
        ):
            return False

        def loss(own: dict[str, Tensor]) -> Tensor:
            return self.head_loss(lambda *x: torch.func.functional_call(model, own, x), batch)

        try:
            torch.vmap(loss, randomness="same")({n: p[None] for n, p in model.named_parameters()})
        except RuntimeError:
            return False
        return True
