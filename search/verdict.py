"""The verdict: did the sweep find anything, or did one of its trials just get lucky?

The finalists and the defaults train again on fresh seeds, and are scored on the jury. Neither those
seeds nor those photos helped to choose the finalists.
"""

import json
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from insulab.analysis.paired import Gain, paired_gain
from insulab.datasets.sample import Dataset
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.models.settings import Recipe
from insulab.models.task import HasGroups
from insulab.search.batch import Entrant, train_all
from insulab.search.jury import Jury
from insulab.search.settings import SweepSettings, VerdictSettings
from insulab.search.stage import Row, Stage, deserves_another_try
from insulab.search.standings import as_winner, by_score, leaders
from insulab.store.keys import key_of

CONFIDENCE = 0.95  # that all the finalists' intervals hold together
_WITHOUT = "without_block_"


def verdict(
    stage: Stage, settings: VerdictSettings, sweep: SweepSettings, trials: list[Row], jury: Jury
) -> Row:
    """Judge a sweep's `trials`, and name the one that goes on."""
    winner = leaders(trials, sweep.speed_weight)[0]
    [default] = (trial for trial in trials if trial["role"] == "default")
    # Where speed counts, the pick is the user's trade, which a higher score must not overrule.
    ranked = [winner] if sweep.speed_weight else by_score(trials)
    finalists = [trial for trial in ranked if trial is not default][: settings.finalists]

    def undecided(reason: str | None) -> Row:
        return {"winner": as_winner(winner), "reading": None, "reason": reason}

    if not jury.judged or not jury.blocks:
        return undecided(jury.excuse)
    if default["status"] != "complete":
        return undecided("the defaults failed in the sweep")
    if not finalists:
        return undecided("the sweep has no finalist but the defaults")

    base = stage.recipe.varied({"train.epochs": settings.epochs or sweep.epochs})
    seeds = [(base.seed + 1 + count) % 2**32 for count in range(settings.seeds)]
    field = [_entrant(stage, base, t, seed) for seed in seeds for t in (default, *finalists)]
    rows = train_all(stage, field, partial(_score, jury.judged, jury.blocks))
    results = [rows[one.key] for one in field]
    if failed := next(filter(deserves_another_try, results), None):
        reason = f"one of its trainings failed with {failed['error']}"
        return undecided(reason) | {"try_again": True}
    control, *others = (results[first :: 1 + len(finalists)] for first in range(1 + len(finalists)))
    if _diverged(control):
        return undecided("the defaults diverged on a fresh seed")
    confidence = 1 - (1 - CONFIDENCE) / len(finalists)
    gains = [
        None if _diverged(own) else paired_gain(_table(own) - _table(control), confidence)
        for own in others
    ]
    if any(gain is None and not _diverged(own) for gain, own in zip(gains, others, strict=True)):
        return undecided("the held-out photos have too few examples of some class for an interval")

    reading, place = read(gains, winner is not default)
    shown = finalists[place]
    going_on = {"better": shown, "no clear gain": winner, "worse": default}[reading]
    return {
        "winner": as_winner(going_on),
        "default_value": float(_table(control)[:, 0].mean()),
        "reading": reading,
        "trial": shown["number"],
        "goes_on": going_on["number"],
        "seeds": len(seeds),
        "groups": len(jury.blocks),
        "finalists": [
            {"trial": trial["number"], "key": trial["key"], "gain": gain and gain._asdict()}
            for trial, gain in zip(finalists, gains, strict=True)
        ],
    }


def read(gains: Sequence[Gain | None], first_won: bool) -> tuple[str, int]:
    """The reading, and the place of the finalist that it speaks of. None is one that diverged."""
    if clear := {place: gain.mean for place, gain in enumerate(gains) if gain and gain.low > 0}:
        return "better", max(clear, key=clear.__getitem__)
    if first_won and (gains[0] is None or gains[0].high < 0):
        return "worse", 0
    return "no clear gain", 0


def _entrant(stage: Stage, base: Recipe, trial: Row, seed: int) -> Entrant:
    parameters = json.loads(trial["parameters"])
    return Entrant(
        key=key_of(stage.key, trial["key"], seed),
        name=f"trial {trial['number']}",
        parameters={**parameters, "seed": seed},
        recipe=base.varied(parameters).model_copy(update={"seed": seed}),
        role=trial["role"],
        parents=(trial["key"],),
    )


def _diverged(rows: Sequence[Row]) -> bool:
    return any(row["status"] == "failed" for row in rows)


def _table(rows: Sequence[Row]) -> np.ndarray:
    """For each seed, the score on the whole jury and then without each block."""
    names = sorted(name for name in rows[0]["metrics"] if name.startswith(_WITHOUT))
    return np.array([[row["value"], *(row["metrics"][name] for name in names)] for row in rows])


def _score(dataset: Dataset, blocks: Mapping[str, int], recipe: Recipe) -> Row:
    task = make_task(recipe.model, dataset)
    trainer = Trainer(task, initial_model(task, recipe.seed), recipe.train, recipe.seed)
    # The last epoch counts: picking the best would look at the jury.
    steps = sum(trainer.train(done).steps for done in range(recipe.train.epochs))
    with trainer.hardware.autocast():
        predictions = trainer.predict("val")
    if isinstance(task, HasGroups):
        groups = task.groups("val")
    else:
        groups = [photo.group or photo.name for photo in dataset.only(["val"]).photos]
    if len(groups) != len(predictions):
        raise TypeError("a task whose items are not its photos needs `groups`; see `HasGroups`")
    metrics = task.score(predictions)
    for block in sorted(set(blocks.values())):
        rest = [p for p, group in zip(predictions, groups, strict=True) if blocks[group] != block]
        metrics[f"{_WITHOUT}{block}"] = task.score(rest)[task.metric]
    value = metrics[task.metric]
    return {"steps": steps, "metric": task.metric, "value": value, "metrics": metrics}
