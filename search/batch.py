"""Trainings that are all known beforehand, as those of the verdict and of `compare`."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from insulab.cluster.pool import Pool, worker_name
from insulab.models.settings import Recipe
from insulab.progress import bar
from insulab.search.stage import Row, Stage, deserves_another_try, failure_of, now
from insulab.store.tables import EPOCHS, EVALUATIONS

Score = Callable[[Recipe], Row]


@dataclass(frozen=True)
class Entrant:
    """Some settings with one seed."""

    key: str
    name: str
    parameters: Mapping[str, Any]
    recipe: Recipe
    role: str = "search"
    parents: tuple[str, ...] = ()


def train_all(stage: Stage, entrants: Sequence[Entrant], score: Score) -> dict[str, Row]:
    """Run `score` on workers, for the entrants that the record lacks. Gives all rows by key."""
    recorded = {row["key"]: row for row in stage.evaluations()}
    distinct = {one.key: one for one in entrants}
    waiting = [
        one
        for key, one in distinct.items()
        if key not in recorded or deserves_another_try(recorded[key])
    ]
    if not waiting:
        return recorded
    with (
        bar(stage.name, len(distinct), len(distinct) - len(waiting)) as progress,
        Pool(stage.crew) as pool,
    ):
        worker = pool.share(lambda: partial(_attempt, score))
        for place, result in pool.run(worker, (one.recipe for one in waiting)):
            one = waiting[place]
            before = recorded.get(one.key, {"number": len(recorded), "attempt": -1})
            epochs = result.pop("epochs", ())
            recorded[one.key] = {
                "key": one.key,
                "attempt": before["attempt"] + 1,
                "number": before["number"],
                "role": one.role,
                "goal": "max",
                "parents": list(one.parents),
                "parameters": json.dumps(one.parameters),
                "gpus": stage.crew.gpus,
                **result,
            }
            stage.add(EPOCHS, ({"key": one.key, **vars(epoch)} for epoch in epochs))
            stage.add(EVALUATIONS, [recorded[one.key]])
            progress.advance(note=f"{one.name}, seed {one.recipe.seed}: {result['status']}")
    return recorded


def _attempt(score: Score, recipe: Recipe) -> Row:
    started, clock = now(), time.perf_counter()
    try:
        result = {"status": "complete", **score(recipe)}
    except Exception as error:
        result = {"status": "failed", "error": failure_of(error)}
    seconds = time.perf_counter() - clock
    return {**result, "started": started, "seconds": seconds, "worker": worker_name()}
