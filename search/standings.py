"""Which of a search's evaluations lead. Only those that ran to their end compare."""

import json
from collections.abc import Iterable

from insulab.analysis.topsis import closeness, pareto_front
from insulab.search.stage import Row


def speed_of(trial: Row) -> float:
    return float(trial["metrics"]["per_second"])


def by_score(trials: Iterable[Row]) -> list[Row]:
    """Best first. A tie goes to the earlier one, and so to the defaults."""
    complete = (trial for trial in trials if trial["status"] == "complete")
    signs = {"min": 1, "max": -1}
    return sorted(complete, key=lambda one: (signs[one["goal"]] * one["value"], one["number"]))


def leaders(trials: Iterable[Row], speed_weight: float) -> list[Row]:
    """The best; or, where speed counts, the Pareto front in the order of TOPSIS."""
    ranked = by_score(trials)
    if not speed_weight or not ranked:
        return ranked[:1]
    front = [ranked[place] for place in pareto_front(*_merits(ranked))]
    nearness = closeness(_merits(front), (1 - speed_weight, speed_weight))
    return [front[place] for place in (-nearness).argsort(kind="stable")]


def as_winner(trial: Row) -> Row:
    """What a stage hands on."""
    fields = {name: trial[name] for name in ("key", "metric", "goal", "value")}
    return {**fields, "parameters": json.loads(trial["parameters"])}


def _merits(trials: list[Row]) -> tuple[list[float], list[float]]:
    return [trial["value"] for trial in trials], [speed_of(trial) for trial in trials]
