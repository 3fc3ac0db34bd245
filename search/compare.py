"""`compare`: named variants times seeds, each scored on photos that it did not train on.

The test split plays no part, since a comparison is a way of choosing.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from insulab.cluster.pool import Pool, worker_name
from insulab.datasets.sample import Dataset
from insulab.datasets.splits import cross_validation
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.models.settings import Recipe
from insulab.progress import bar
from insulab.search.settings import CompareSettings
from insulab.search.stage import Row, Stage, failure_of, now
from insulab.store.keys import key_of
from insulab.store.tables import EPOCHS, EVALUATIONS


@dataclass(frozen=True)
class Entrant:
    """One variant with one seed."""

    key: str
    variant: str
    parameters: Mapping[str, Any]
    recipe: Recipe


def entrants(stage_key: str, base: Recipe, settings: CompareSettings) -> list[Entrant]:
    """Seed by seed, so that a comparison that is stopped early has every variant."""
    found = []
    for seed in range(base.seed, base.seed + settings.seeds):
        for variant, parameters in settings.variants.items():
            recipe = base.varied(parameters).model_copy(update={"seed": seed})
            # By what differs, so that a variant which is in two lists is trained once.
            changes = {k: recipe.get(k) for k in parameters if recipe.get(k) != base.get(k)}
            key = key_of(stage_key, changes, seed, recipe.train.epochs, settings.folds)
            found.append(Entrant(key, variant, {**changes, "seed": seed}, recipe))
    return found


def compare(stage: Stage, settings: CompareSettings) -> None:
    """Train the entrants that the record lacks."""
    recorded = {row["key"] for row in stage.evaluations()}
    distinct = {one.key: one for one in entrants(stage.key, stage.recipe, settings)}
    waiting = [one for key, one in distinct.items() if key not in recorded]
    worker = partial(_Worker, stage.dataset, settings, stage.recipe.seed)
    with (
        bar("compare", len(distinct), len(distinct) - len(waiting)) as progress,
        Pool(stage.crew) as pool,
    ):
        results = pool.run(pool.share(worker), (one.recipe for one in waiting))
        for number, (place, result) in enumerate(results, len(recorded)):
            one = waiting[place]
            epochs = result.pop("epochs", ())
            stage.add(EPOCHS, ({"key": one.key, **vars(epoch)} for epoch in epochs))
            row = {"key": one.key, "number": number, "role": "search", "goal": "max"}
            stage.add(EVALUATIONS, [{**row, "parameters": json.dumps(one.parameters), **result}])
            progress.advance(note=f"{one.variant}, seed {one.recipe.seed}: {result['status']}")


class _Worker:
    def __init__(self, dataset: Dataset, settings: CompareSettings, seed: int) -> None:
        self._folds, folds = [dataset], settings.folds
        self._curves = settings.every_epoch and folds == 1
        if folds > 1:
            parts = cross_validation(dataset.photos, dataset.classes, folds, seed)
            self._folds = [replace(dataset, photos=photos) for photos in parts]

    def __call__(self, recipe: Recipe) -> Row:
        started, clock = now(), time.perf_counter()
        try:
            result = self._score(recipe)
        except Exception as error:
            result = {"status": "failed", "error": failure_of(error)}
        seconds = time.perf_counter() - clock
        return {**result, "started": started, "seconds": seconds, "worker": worker_name()}

    def _score(self, recipe: Recipe) -> Row:
        held_out: list[Any] = []
        steps, predicting = 0, 0.0
        for dataset in self._folds:
            task = make_task(recipe.model, dataset)
            trainer = Trainer(task, initial_model(task, recipe.seed), recipe.train, recipe.seed)
            # The last epoch counts: picking the best would look at the held-out photos.
            for epoch in range(recipe.train.epochs):
                done = trainer.run_epoch() if self._curves else trainer.train(epoch)
            steps += done.steps * (1 if self._curves else epoch + 1)
            with trainer.hardware.autocast():
                trainer.predict("val")  # fills the cache, so that only the model is timed
                clock = time.perf_counter()
                held_out += trainer.predict("val")
                predicting += time.perf_counter() - clock
        metrics = {
            **task.cross_score(held_out),
            "parameters": sum(parameter.numel() for parameter in trainer.model.parameters()),
            "per_second": len(held_out) / predicting,
            "pretrained": float(recipe.model.weights != "random"),
        }
        scores = {"metric": task.metric, "value": metrics[task.metric], "metrics": metrics}
        return {"status": "complete", "steps": steps, "epochs": trainer.history, **scores}
