"""`plan`: what a study will need from its start, worked out from a few real steps. No Ray."""

import math
import time
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from joblib import cpu_count

from insulab.analysis.summary import counted, duration
from insulab.cluster.capacity import Crew, Nodes
from insulab.datasets.sample import Dataset
from insulab.datasets.splits import in_folds
from insulab.errors import InputError
from insulab.models.catalog import make_task
from insulab.models.settings import Recipe
from insulab.pipeline.crews import crew_for, verdict_trainings
from insulab.pipeline.pace import Pace, mean, measure
from insulab.pipeline.prepare import prepare
from insulab.progress import say
from insulab.schema import Study
from insulab.search.advisor import Advisor
from insulab.search.ga.layout import Layout
from insulab.search.ga.subject import Subject
from insulab.search.jury import set_aside
from insulab.search.settings import SweepSettings
from insulab.store.tables import STAGES

_SAMPLES = 4  # of the sweep's space, counting the defaults
_FORWARD = 1 / 3  # a forward pass, as a share of a step
_CHROMOSOME = 0.01  # seconds, where no whole model trains
_TRAIN_STARTS = 4.5  # Ray Train's host, controller, helpers and workers start one after another
_ROW = 200  # bytes in the record
_REPORT = 2e6


@dataclass(frozen=True)
class Need:
    """Of one stage."""

    work: str
    workers: int
    seconds: float
    memory: float  # bytes, of each worker
    gpu_memory: float
    storage: float  # bytes in the run's folder


def plan(study: Study) -> dict[str, Any]:
    with TemporaryDirectory(prefix="insulab-") as scratch:
        began = time.perf_counter()
        dataset, _ = prepare(study.model_copy(update={"storage": scratch}), comparing=False)
        checking = time.perf_counter() - began
        planner = _Planner(study, dataset)
        needs = planner.needs()
    # Starting Ray and writing the report each take about as long as starting a worker.
    other = checking + 3 * planner.final.start
    return {
        "name": study.name,
        "stages": {name: asdict(need) for name, need in needs.items()},
        "seconds": other + sum(need.seconds for need in needs.values()),
        "storage": _REPORT + sum(need.storage for need in needs.values()),
    }


def in_words(planned: dict[str, Any]) -> str:
    lines = [
        f"{planned['name']} will take about {duration(planned['seconds'])}, "
        f"and {_size(planned['storage'])} of storage."
    ]
    for name, need in planned["stages"].items():
        on_gpu = f" and {_size(need['gpu_memory'])} on its GPU" if need["gpu_memory"] else ""
        lines.append(
            f"  {name:<7} {duration(need['seconds']):>8}  {need['work']}; "
            f"{counted(need['workers'], 'worker')} with {_size(need['memory'])}{on_gpu}"
            + " each"
            * (need["workers"] > 1)
        )
    return "\n".join([*lines, "Timed on this machine: other nodes are taken to be like it."])


def expected_epochs(settings: SweepSettings) -> float:
    """Of all the trials. ASHA lets on the best half of those that have reached a rung so far."""
    total, done, going = 0.0, 0, settings.trials - 1.0  # the defaults are never pruned
    rung = settings.grace_epochs
    while settings.prunes and rung < settings.epochs:
        total += going * (rung - done)
        arrivals = range(2, math.ceil(going) + 2)
        going = sum(min(1, going + 2 - n) * (n // 2) / n for n in arrivals)
        done, rung = rung, 2 * rung
    return total + going * (settings.epochs - done) + settings.epochs


class _Planner:
    def __init__(self, study: Study, dataset: Dataset) -> None:
        self._study, self._dataset = study, dataset
        self._crews = {name: crew_for(study, name, _nodes(study)) for name in STAGES}
        self._jury = set_aside(dataset, study.recipe, study.verdict)
        self._recipes = _sampled_recipes(study)
        self._timed: dict[Crew, list[Pace]] = {}
        say("Timing a few steps...")
        share = math.ceil(study.train.batch_size / self._crews["train"].workers)
        shared = study.recipe.varied({"train.batch_size": share})
        [self.final] = measure([shared], dataset, _here(self._crews["train"]))

    def needs(self) -> dict[str, Need]:
        study, needs = self._study, {}
        if study.sweep.trials:
            needs["sweep"] = self._sweep()
        if study.sweep.trials > 1 and self._jury.judged:
            needs["verdict"] = self._verdict(self._jury.judged)
        if study.evolve.generations:
            needs["evolve"] = self._evolve()
        needs["train"] = self._train()
        name, first = next(iter(needs.items()))
        decoding = self.final.decode * len(self._dataset.photos)
        return needs | {name: replace(first, seconds=first.seconds + decoding)}

    def _sweep(self) -> Need:
        settings, crew, paces = self._study.sweep, self._crews["sweep"], self._paces("sweep")
        pace = mean(paces)
        folds = in_folds(self._jury.searched, settings.folds, self._study.seed)
        epoch = len(folds) * (self._training("sweep", folds[0]) + _scoring(pace, folds[0]))
        epochs, full = expected_epochs(settings), settings.epochs * epoch
        work = epochs * epoch + settings.trials * len(folds) * pace.build
        if settings.minutes:
            work = min(work, 60 * settings.minutes * crew.workers)
        if settings.gpu_hours and crew.gpus:
            work = min(work, 3600 * settings.gpu_hours / crew.gpus)
        last = (1 - 1 / crew.workers) * full / 2  # the other workers wait for the last trial
        return Need(
            f"{counted(settings.trials, 'trial')}, about {epochs:.0f} epochs in all",
            crew.workers,
            pace.start + max(full, work / crew.workers + last),
            max(p.memory for p in paces) + (len(folds) - 1) * _model(pace),
            max(p.gpu_memory for p in paces) * len(folds),
            pace.weights + _ROW * epochs,
        )

    def _verdict(self, judged: Dataset) -> Need:
        settings, pace = self._study.verdict, mean(self._paces("verdict"))
        jobs = verdict_trainings(self._study)
        epochs = settings.epochs or self._study.sweep.epochs
        each = pace.build + epochs * self._training("verdict", judged) + _scoring(pace, judged)
        workers = self._crews["verdict"].workers
        return Need(
            f"{jobs} trainings of {counted(epochs, 'epoch')}",
            workers,
            pace.start + math.ceil(jobs / workers) * each,
            pace.memory,
            pace.gpu_memory,
            _ROW * jobs,
        )

    def _evolve(self) -> Need:
        study, workers = self._study, self._crews["evolve"].workers
        pace = mean(self._paces("evolve"))
        settings, batch = study.evolve, study.train.batch_size
        layout = Layout(Subject.of(study.recipe, self._dataset), settings)
        count = settings.population * settings.generations * (1 + settings.random_control)
        judging = min(layout.examples, layout.task.size("val")) / batch * _FORWARD
        work = count * _CHROMOSOME
        if layout.path == "heads":
            work += (max(layout.steps, layout.longer) * _FORWARD + judging) * pace.step
        elif layout.path == "whole":
            finals = 2 * (settings.finalists + 1) * (layout.longer + judging)
            work = (count * (layout.steps + judging) + finals) * pace.step
        if settings.minutes:
            work = min(work, 60 * settings.minutes)
        return Need(
            f"up to {count:,} chromosomes",
            workers,
            pace.start + 2 * pace.build + work / workers,
            pace.memory,
            pace.gpu_memory,
            count * (_ROW + layout.genome.bits / 8),
        )

    def _train(self) -> Need:
        pace, workers, epochs = self.final, self._crews["train"].workers, self._study.train.epochs
        training = _steps(self._study.recipe, self._dataset) * pace.step
        if self._study.sweep.trials:  # the winner is not known yet, so take the sweep's mean
            defaults = _steps(self._recipes[0], self._dataset) * self._paces("sweep")[0].step
            training *= self._training("sweep", self._dataset) / defaults
        scoring = _scoring(pace, self._dataset) / workers
        return Need(
            counted(epochs, "epoch"),
            workers,
            _TRAIN_STARTS * pace.start + pace.build + epochs * training + (epochs + 2) * scoring,
            pace.memory + 2 * _model(pace),  # a checkpoint is copied, and then packed
            pace.gpu_memory,
            _model(pace) + pace.weights,
        )

    def _paces(self, search: str) -> list[Pace]:
        """Of each sampled recipe, on that search's workers."""
        if (crew := _here(self._crews[search])) not in self._timed:
            self._timed[crew] = measure(self._recipes, self._dataset, crew)
        return self._timed[crew]

    def _training(self, search: str, dataset: Dataset) -> float:
        """The seconds of an epoch, averaged over the space."""
        pairs = zip(self._recipes, self._paces(search), strict=True)
        return fmean(_steps(recipe, dataset) * pace.step for recipe, pace in pairs)


def _steps(recipe: Recipe, dataset: Dataset) -> float:
    return max(1, make_task(recipe.model, dataset).size("train") / recipe.train.batch_size)


def _scoring(pace: Pace, dataset: Dataset) -> float:
    return pace.score * len(dataset.only(["val"]).photos)


def _model(pace: Pace) -> float:
    """Bytes of one in training: its weights, as many again, and the optimiser's state."""
    return 2 * pace.weights + pace.optimiser


def _sampled_recipes(study: Study) -> list[Recipe]:
    advisor = Advisor(study.sweep, study.recipe)
    asked = map(advisor.ask, range(min(_SAMPLES, max(1, study.sweep.trials))))
    return [study.recipe.varied(one.parameters) for one in asked if one]


def _nodes(study: Study) -> Nodes:
    """Like this machine, as a private Ray would find it."""
    devices = torch.cuda.device_count()
    if study.resources.gpus and not devices:
        raise InputError(
            "The study asks for GPUs, and a CPU's pace says nothing of theirs. "
            "Plan it on a machine with one, or add resources.gpus=0."
        )
    return Nodes.like({"CPU": max(cpu_count(), study.resources.cpus or 1), "GPU": devices})


def _here(crew: Crew) -> Crew:
    """As much of it as fits this machine's cores, and one of its GPUs."""
    return replace(
        crew, workers=max(1, min(crew.workers, crew.fitting({"CPU": cpu_count(), "GPU": 1})))
    )


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
