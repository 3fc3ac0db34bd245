"""The `train` stage, as the driver sees it: store each epoch, then the bundle and its scores."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from safetensors import SafetensorError, deserialize
from torch import Tensor

from insulab.cluster.capacity import Crew
from insulab.cluster.training import WorkerLost, run_together
from insulab.datasets.settings import DataSettings
from insulab.errors import InputError, InsulabError
from insulab.models.bundle import write_bundle
from insulab.models.final import Checkpoint, Trained, train_and_test
from insulab.models.loop import Epoch, best_epoch
from insulab.pipeline.curves import write_epoch
from insulab.progress import Bar, bar, say
from insulab.search.stage import Row, Stage, now
from insulab.store.keys import key_of
from insulab.store.tables import EPOCHS, EVALUATIONS, PREDICTIONS

_LOSSES = 3  # of workers, with no epoch finished in between


def train(
    stage: Stage, start: Mapping[str, Tensor], regroup: Callable[[], Crew], mps: bool
) -> Trained:
    """Train from the last checkpoint, if any. `regroup` gives a new crew after a loss."""
    losses = 0
    with bar("train", stage.recipe.train.epochs) as progress:
        while True:
            checkpoint = _last_checkpoint(stage)
            work = partial(train_and_test, stage.recipe, stage.dataset, start, checkpoint, mps)
            try:
                for message in run_together(stage.crew, work):
                    _store(stage, message, progress)
                    losses = 0
                assert isinstance(message, Trained)
                return message
            except WorkerLost as error:
                if (losses := losses + 1) == _LOSSES:
                    raise InsulabError(f"Training failed {_LOSSES} times. {error}") from None
                say("A training worker was lost. Going on from the last finished epoch.")
                stage = replace(stage, crew=regroup())


def publish(stage: Stage, trained: Trained, data: DataSettings, provenance: dict[str, Any]) -> Row:
    """Write the bundle, the gallery and the rows, and give the stage's outcome."""
    dataset, recipe, conclusion = stage.dataset, stage.recipe, trained.conclusion
    best, key = best_epoch(trained.history), key_of(stage.key, len(trained.history))
    # How to read other photos as these were read; not where these are, or their format.
    reading = dict.fromkeys(["path", "synthetic", "format", "label_frame"])
    description = {
        **conclusion.description,
        # Where a file of starting weights lay is nobody else's business.
        "model": recipe.model.model_dump(mode="json", exclude={"weights"}),
        "data": data.model_copy(update={**reading, "scale": dataset.scale}).model_dump(mode="json"),
        "provenance": {
            **provenance,
            "synthetic": dataset.synthetic,
            "pretrained": recipe.model.weights != "random",
            "seed": recipe.seed,
            "train": recipe.train.model_dump(mode="json"),
            "epoch": best.epoch,
            "test": conclusion.test,
        },
    }
    seen = dataset.only(["train", "val"]).photos
    write_bundle(stage.folder / "model", trained.weights, description, seen)

    index = []
    for number, (caption, picture) in enumerate(conclusion.gallery):
        index.append({"file": f"{number}.jpg", **caption})
        stage.folder.write(f"gallery/{number}.jpg", picture)
    stage.folder.write_json("gallery/index.json", index)

    winner = {"key": key, "metric": trained.metric, "goal": "max", "value": best.value}
    seconds = sum(epoch.seconds for epoch in trained.history)
    row = {
        **winner,
        "number": len([row for row in stage.evaluations() if row["key"] != key]),
        "role": "search",
        "status": "complete",
        "metrics": best.metrics,
        "parameters": json.dumps({"train.epochs": len(trained.history)}),
        "steps": trained.history[-1].steps,
        "started": now() - timedelta(seconds=seconds),
        "seconds": seconds,
    }
    stage.add(PREDICTIONS, ({"key": key, **prediction} for prediction in conclusion.predictions))
    stage.add(EVALUATIONS, [row])
    for entry in stage.folder.list("checkpoints/"):
        if entry.name != _checkpoint(stage):  # of winners that have since been beaten
            stage.folder.delete(entry.name)
    return {"winner": {**winner, "parameters": {}}, "epoch": best.epoch, "test": conclusion.test}


def _checkpoint(stage: Stage) -> str:
    return f"checkpoints/{stage.key}.safetensors"


def _last_checkpoint(stage: Stage) -> bytes | None:
    name = _checkpoint(stage)
    checkpoint = stage.folder.read_or_none(name)
    try:
        if checkpoint is not None:
            deserialize(checkpoint)
    except SafetensorError:
        raise InputError(
            f"{stage.folder / name} is damaged. Restore it, or delete it to train from the start."
        ) from None
    return checkpoint


def _store(stage: Stage, message: Checkpoint | Trained, progress: Bar) -> None:
    # The checkpoint goes before the row, so that no recorded epoch is ever trained again.
    if isinstance(message, Checkpoint):
        last: Epoch = message.history[-1]
        write_epoch(stage.folder / "tensorboard" / stage.key, last, stage.recipe.train)
        stage.folder.write(_checkpoint(stage), message.data)
        progress.reach(last.epoch, f"loss {last.loss:.3f}, validation {last.value:.3f}")
    stage.add(EPOCHS, ({"key": stage.key, **vars(epoch)} for epoch in message.history))
