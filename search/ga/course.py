"""What every chromosome goes through: the same minibatches, then the same examination."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from insulab.cluster.pool import worker_name
from insulab.models.optimiser import learning_rate
from insulab.models.settings import Recipe, TrainSettings
from insulab.models.task import Task
from insulab.search.stage import Row, failure_of, now

T = TypeVar("T")


class Course(NamedTuple):
    """Indices of examples. A short run takes the first of the minibatches."""

    minibatches: list[list[int]]
    validation: list[list[int]]


class Job(NamedTuple):
    chromosomes: list[bytes]
    steps: int
    write_back: bool = False
    least_coverage: float = 0.0  # anchors that cover less are not trained
    worst_early: float | None = None  # a loss above this after a third of the steps is hopeless


@dataclass(frozen=True)
class Result:
    loss: float | None  # None: pruned
    steps: int
    metrics: dict[str, float] = field(default_factory=dict)
    trained: bytes | None = None


Fitness = Callable[[Job], list[Result]]


def plan_course(task: Task, recipe: Recipe, steps: int, examples: int, at_once: int) -> Course:
    """Of just the examples that fitness uses, however large the data set is."""
    rng, size = np.random.default_rng([recipe.seed, 0]), recipe.train.batch_size
    minibatches = np.resize(rng.permutation(task.size("train")), (steps, size)).tolist()
    validation = sorted(rng.permutation(task.size("val"))[:examples].tolist())
    return Course(minibatches, chunks(validation, at_once))


def set_rate(optimiser: torch.optim.Optimizer, train: TrainSettings, step: int, steps: int) -> None:
    """The final training's schedule, squeezed into these steps."""
    for group in optimiser.param_groups:
        group["lr"] = learning_rate(train, train.epochs * (step + 0.5) / steps)


def reseed(seed: int) -> None:
    """As `torch.manual_seed`, which takes as long as a small model's step where CUDA is idle."""
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        generator.manual_seed(seed)


def chunks(items: Sequence[T], size: int) -> list[list[T]]:
    return [list(items[first : first + size]) for first in range(0, len(items), size)]


class Examiner:
    """Lives on a worker, and turns a job's chromosomes into the columns of their rows."""

    def __init__(self, make: Callable[..., Fitness], *arguments: Any) -> None:
        self._fitness = make(*arguments)

    def __call__(self, job: Job) -> list[Row]:
        started, clock = now(), time.perf_counter()
        try:
            outcomes = [_outcome(result) for result in self._fitness(job)]
        except Exception as error:
            outcomes = [failure(failure_of(error))] * len(job.chromosomes)
        seconds = (time.perf_counter() - clock) / len(job.chromosomes)
        shared = {"started": started, "seconds": seconds, "worker": worker_name()}
        return [{**shared, **outcome} for outcome in outcomes]


def failure(reason: str) -> Row:
    return {"status": "failed", "value": None, "error": reason, "metrics": {}}


def _outcome(result: Result) -> Row:
    if result.loss is not None and not math.isfinite(result.loss):
        return failure(f"a loss of {result.loss}")
    return {
        "status": "pruned" if result.loss is None else "complete",
        "value": result.loss,
        "error": None,
        "steps": result.steps,
        "metrics": result.metrics,
        "trained": result.trained,
    }
