"""A sweep's worker. Tune keeps it alive from trial to trial, with torch and the data warm."""

import json
from dataclasses import dataclass
from typing import Any

from ray import tune

from insulab.cluster.pool import hide_unreserved_gpus, worker_name
from insulab.datasets.sample import Dataset
from insulab.errors import InsulabError
from insulab.models.catalog import make_task
from insulab.models.loop import Epoch, Trainer, initial_model
from insulab.models.settings import Recipe
from insulab.search.stage import failure_of


@dataclass(frozen=True)
class News:
    """What came of one more epoch. Errors are news too: raising would cost a warm worker."""

    worker: str
    outcome: Epoch | str | InsulabError  # a string: why this trial failed; an error ends the sweep
    metric: str | None = None


class TrialWorker(tune.Trainable):
    def setup(self, config: dict[str, Any], recipe: Recipe, dataset: Dataset) -> None:  # type: ignore[override]
        hide_unreserved_gpus()
        self._recipe, self._dataset = recipe, dataset
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._parameters = json.loads(new_config["parameters"])
        self._trainer: Trainer | None = None
        return True

    def step(self) -> dict[str, Any]:
        try:
            return {"news": self._next_epoch()}
        except InsulabError as error:
            return {"news": News(worker_name(), error)}

    def _next_epoch(self) -> News:
        try:
            self._trainer = self._trainer or self._start()
            return News(worker_name(), self._trainer.run_epoch(), self._trainer.task.metric)
        except Exception as error:
            return News(worker_name(), failure_of(error))

    def _start(self) -> Trainer:
        recipe = self._recipe.varied(self._parameters)
        task = make_task(recipe.model, self._dataset)
        return Trainer(task, initial_model(task, recipe.seed), recipe.train, recipe.seed)
