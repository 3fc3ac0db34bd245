"""Timing a few real steps, in processes that are set up as a stage's workers would be."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from statistics import fmean
from typing import NamedTuple

import psutil
import torch

from insulab.cluster.capacity import Crew
from insulab.cluster.private import environment
from insulab.datasets.sample import Dataset
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.models.settings import Recipe

_STEPS = 3
_PHOTOS = 12  # of the validation split


class Pace(NamedTuple):
    """Seconds, then bytes."""

    start: float  # of a worker, with its imports
    build: float  # of a task and its model
    decode: float  # of a photo that the cache lacks
    step: float
    score: float  # of a photo
    memory: float
    gpu_memory: float
    weights: float
    optimiser: float


def measure(recipes: Sequence[Recipe], dataset: Dataset, crew: Crew) -> list[Pace]:
    """Each recipe's pace while the whole crew is busy, since workers slow each other down."""
    with ProcessPoolExecutor(crew.workers, get_context("spawn")) as processes:
        jobs = [
            processes.submit(_work, recipes, dataset, crew.cpus, crew.gpus > 0, time.time())
            for _ in range(crew.workers)
        ]
        return [mean(paces) for paces in zip(*(job.result() for job in jobs), strict=True)]


def mean(paces: Sequence[Pace]) -> Pace:
    return Pace(*map(fmean, zip(*paces, strict=True)))


def _work(
    recipes: Sequence[Recipe], dataset: Dataset, threads: int, gpu: bool, hired: float
) -> list[Pace]:
    import_module("ray.tune")  # a real worker spends time and memory on it
    torch.set_num_threads(threads)
    start = time.time() - hired
    with environment({} if gpu else {"CUDA_VISIBLE_DEVICES": ""}):
        return [_pace(recipe, dataset, start) for recipe in recipes]


def _pace(recipe: Recipe, dataset: Dataset, start: float) -> Pace:
    began = time.perf_counter()
    task = make_task(recipe.model, dataset)
    trainer = Trainer(task, initial_model(task, recipe.seed), recipe.train, recipe.seed)
    build = time.perf_counter() - began

    spread = range(0, task.size("train"), math.ceil(task.size("train") / _PHOTOS))
    cold, warm = (_seconds(lambda: task.batch("train", spread, None)) for _ in range(2))
    steps = trainer.train(0, _STEPS).steps  # to warm up, and to have these photos decoded
    step = _seconds(lambda: trainer.train(0, _STEPS)) / steps

    photos = len(dataset.only(["val"]).photos)
    share = slice(None, None, math.ceil(photos / _PHOTOS))
    model = trainer.model.eval()
    with torch.no_grad(), trainer.hardware.autocast():
        _, score = (_seconds(lambda: task.predict(model, "val", share)) for _ in range(2))
    states = trainer.optimiser.state.values()
    return Pace(
        start=start,
        build=build,
        decode=max(0, cold - warm) / len(spread),
        step=step,
        score=score / len(range(photos)[share]),
        memory=psutil.Process().memory_info().rss,
        gpu_memory=torch.cuda.max_memory_reserved(),
        weights=sum(tensor.nbytes for tensor in model.state_dict().values()),
        optimiser=sum(tensor.nbytes for state in states for tensor in state.values()),
    )


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
