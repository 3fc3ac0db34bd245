"""`compare`: named variants times seeds, each scored on photos that it did not train on.

The test split plays no part, since a comparison is a way of choosing.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from insulab.datasets.sample import Dataset
from insulab.datasets.splits import in_folds
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.models.settings import Recipe
from insulab.search.batch import Entrant, train_all
from insulab.search.settings import CompareSettings
from insulab.search.stage import Row, Stage
from insulab.store.keys import key_of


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
    folds = in_folds(stage.dataset, settings.folds, stage.recipe.seed)
    score = partial(_score, folds, settings.every_epoch and settings.folds == 1)
    train_all(stage, entrants(stage.key, stage.recipe, settings), score)


def _score(folds: Sequence[Dataset], curves: bool, recipe: Recipe) -> Row:
    held_out: list[Any] = []
    steps, predicting = 0, 0.0
    for dataset in folds:
        task = make_task(recipe.model, dataset)
        trainer = Trainer(task, initial_model(task, recipe.seed), recipe.train, recipe.seed)
        # The last epoch counts: picking the best would look at the held-out photos.
        for epoch in range(recipe.train.epochs):
            done = trainer.run_epoch() if curves else trainer.train(epoch)
        steps += done.steps * (1 if curves else epoch + 1)
        with trainer.hardware.autocast():
            trainer.predict("val")  # fills the cache, so that only the model is timed
            held_out += (predictions := trainer.predict("val"))
        predicting += len(predictions) / trainer.per_second
    metrics = {
        **task.cross_score(held_out),
        "parameters": sum(parameter.numel() for parameter in trainer.model.parameters()),
        "per_second": len(held_out) / predicting,
        "pretrained": float(recipe.model.weights != "random"),
    }
    scores = {"metric": task.metric, "value": metrics[task.metric], "metrics": metrics}
    return {"steps": steps, "epochs": trainer.history, **scores}
