"""A sweep's worker. Tune keeps it alive from trial to trial, with torch and the data warm."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from ray import tune
from safetensors.torch import save
from torch import Tensor

from insulab.cluster.pool import hide_unreserved_gpus, worker_name
from insulab.datasets.sample import Dataset
from insulab.errors import InsulabError
from insulab.models.catalog import make_task
from insulab.models.loop import Epoch, Trainer, best_epoch, initial_model
from insulab.models.settings import Recipe
from insulab.search.stage import failure_of


@dataclass
class News:
    """What came of one more epoch. Errors are news too: raising would cost a warm worker."""

    worker: str
    outcome: Epoch | str | InsulabError  # a string: why this trial failed; an error ends the sweep
    metric: str | None = None
    # With the last epoch of a trial that may lead: its best epoch's. Tune would print them to a
    # debug line, shown or not, and keep every worker waiting meanwhile.
    weights: bytes | None = field(default=None, repr=False)


class TrialWorker(tune.Trainable):
    """Trains a model for each fold, side by side, so that ASHA can judge their mean."""

    def setup(  # type: ignore[override]
        self, config: dict[str, Any], recipe: Recipe, folds: Sequence[Dataset], timed: bool
    ) -> None:
        hide_unreserved_gpus()
        self._recipe, self._folds, self._timed = recipe, folds, timed
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._parameters = json.loads(new_config["parameters"])
        self._to_beat: float = new_config["to_beat"]
        self._trainers: list[Trainer] = []
        self._best: dict[str, Tensor] = {}
        return True

    def step(self) -> dict[str, Any]:
        try:
            return {"news": self._news()}
        except InsulabError as error:
            return {"news": News(worker_name(), error)}

    def _news(self) -> News:
        try:
            self._trainers = self._trainers or [self._start(fold) for fold in self._folds]
            epoch = _mean([self._epoch(trainer) for trainer in self._trainers])
        except Exception as error:
            return News(worker_name(), failure_of(error))
        first, *others = self._trainers
        leading = epoch.value >= self._to_beat and first.history[-1] is best_epoch(first.history)
        if leading and not others:  # no one model has a cross-validation's score
            self._best = first.weights()
        weights = save(self._best) if first.finished and self._best else None
        return News(worker_name(), epoch, first.task.metric, weights)

    def _start(self, dataset: Dataset) -> Trainer:
        recipe = self._recipe.varied(self._parameters)
        task = make_task(recipe.model, dataset)
        return Trainer(task, initial_model(task, recipe.seed), recipe.train, recipe.seed)

    def _epoch(self, trainer: Trainer) -> Epoch:
        epoch = trainer.run_epoch()
        if self._timed and epoch.epoch == 1:  # the first pass may have had to decode the photos
            with trainer.hardware.autocast():
                trainer.predict("val")
        return replace(epoch, metrics=epoch.metrics | {"per_second": trainer.per_second})


def _mean(folds: Sequence[Epoch]) -> Epoch:
    names = [name for name in folds[0].metrics if all(name in fold.metrics for fold in folds)]
    return Epoch(
        epoch=folds[0].epoch,
        steps=sum(fold.steps for fold in folds),
        loss=fmean(fold.loss for fold in folds),
        value=fmean(fold.value for fold in folds),
        metrics={name: fmean(fold.metrics[name] for fold in folds) for name in names},
        seconds=sum(fold.seconds for fold in folds),
    )
