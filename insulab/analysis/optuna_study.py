"""A sweep's record as an Optuna study."""

from __future__ import annotations

from typing import TYPE_CHECKING

import optuna
import pandas as pd
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from insulab.analysis.space import Range, ranges, space
from insulab.errors import InputError

if TYPE_CHECKING:
    from insulab.analysis.run import Run

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def to_optuna(run: Run, trials: pd.DataFrame) -> optuna.Study:
    """A study of these trials, with their epochs as intermediate values."""
    if trials.empty:
        raise InputError(f"{run.folder} has no sweep trials. Run `insulab sweep` first.")
    spans = ranges(run.study)
    distributions = {key: _distribution(trials[key], spans.get(key)) for key in space(run.study)}
    curves: dict[str, dict[int, float]] = {}
    epochs = run.epochs[run.epochs["key"].isin(trials["key"])]
    for key, epoch, value in zip(epochs["key"], epochs["epoch"], epochs["value"], strict=True):
        curves.setdefault(key, {})[epoch] = value

    study = _empty_study(run.name, maximise=trials["goal"].iloc[0] == "max")
    for row in trials.to_dict("records"):
        trial = optuna.trial.create_trial(
            state=STATES[row["status"]],
            value=row["value"] if row["status"] == "complete" else None,
            # The table holds whole numbers as floats, since other stages leave gaps in the column.
            params={
                key: int(row[key]) if isinstance(kind, IntDistribution) else row[key]
                for key, kind in distributions.items()
            },
            distributions=distributions,
            intermediate_values=curves.get(row["key"]),
            user_attrs={"key": row["key"], "role": row["role"]},
        )
        if pd.notna(row["started"]) and pd.notna(row["seconds"]):
            trial.datetime_start = row["started"].to_pydatetime()
            trial.datetime_complete = trial.datetime_start + pd.Timedelta(seconds=row["seconds"])
        study.add_trial(trial)
    return study


def _distribution(values: pd.Series, span: Range | None) -> BaseDistribution:
    if span is None:
        return CategoricalDistribution(values.unique().tolist())
    # The first trial has the default settings, which may lie outside the range.
    low, high = min(span.low, values.min()), max(span.high, values.max())
    log = bool(span.log and low > 0)
    if span.whole:
        return IntDistribution(int(low), int(high), log)
    return FloatDistribution(low, high, log)


def _empty_study(name: str, maximise: bool) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would announce the new study
    try:
        return optuna.create_study(
            study_name=name, direction="maximize" if maximise else "minimize"
        )
    finally:
        optuna.logging.set_verbosity(verbosity)
