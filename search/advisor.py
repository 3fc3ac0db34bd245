"""Optuna's side of a sweep: what to try next, and which trials to cut short.

It keeps no state of its own. A new advisor that is told what the record holds carries on from
there, so nothing is unpickled to resume, and a finished sweep can be extended.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from insulab.models.settings import Recipe
from insulab.search.settings import Dimension, SweepSettings
from insulab.search.stage import Row
from insulab.store.keys import key_of

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
_RANDOM_TRIALS = 5  # before TPE has enough to go on
_DRAWS = 200  # without anything new, a space of choices counts as used up


@dataclass(frozen=True)
class Candidate:
    number: int
    parameters: dict[str, Any]


class Advisor:
    def __init__(self, settings: SweepSettings, recipe: Recipe) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._settings, self._seed = settings, recipe.seed
        self._defaults = {key: recipe.get(key) for key in settings.space}
        self._space = {
            key: _distribution(key, dimension, recipe) for key, dimension in settings.space.items()
        }
        pruner = optuna.pruners.SuccessiveHalvingPruner(settings.grace_epochs, reduction_factor=2)
        self._study = optuna.create_study(direction="maximize", pruner=pruner)
        self._trials: dict[int, optuna.Trial] = {}
        self._seen = {key_of(self._defaults)}

    def recall(self, evaluation: Row, epochs: Iterable[Row]) -> None:
        """Learn of a trial from an earlier sitting."""
        candidate = Candidate(evaluation["number"], json.loads(evaluation["parameters"]))
        self._open(candidate)
        for epoch in epochs:
            self.should_stop(candidate.number, epoch["epoch"], epoch["value"])
        self.tell(candidate.number, evaluation["status"], evaluation["value"])

    def ask(self, number: int) -> Candidate | None:
        """Trial 0 is the study's own values. None when every choice has been tried."""
        if number == 0:
            return self._open(Candidate(0, self._defaults))
        for draw in range(_DRAWS):
            # One sampler with one seed would repeat its first draws after each resume.
            seed = int(np.random.SeedSequence([self._seed, number, draw]).generate_state(1)[0])
            self._study.sampler = (
                optuna.samplers.RandomSampler(seed)
                if draw
                else optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
            )
            trial = self._study.ask(self._space)
            if key_of(trial.params) not in self._seen:
                self._seen.add(key_of(trial.params))
                self._trials[number] = trial
                return Candidate(number, trial.params)
            self._study.tell(trial, state=TrialState.FAIL)
        return None

    def should_stop(self, number: int, epoch: int, value: float) -> bool:
        """ASHA's decision. The first trial always runs in full: it is what the rest must beat."""
        if self._settings.pruning == "none" or epoch >= self._settings.epochs:
            return False
        self._trials[number].report(value, epoch)
        return self._trials[number].should_prune() and number != 0

    def tell(self, number: int, status: str, value: float | None) -> None:
        trial = self._trials.pop(number)
        self._study.tell(trial, value if status == "complete" else None, _STATES[status])

    def _open(self, candidate: Candidate) -> Candidate:
        # The study's own values may lie outside the space; the sampler then learns nothing there.
        inside = {
            key: value
            for key, value in candidate.parameters.items()
            if _holds(self._space[key], value)
        }
        self._study.enqueue_trial(inside)
        self._trials[candidate.number] = self._study.ask({key: self._space[key] for key in inside})
        self._seen.add(key_of(candidate.parameters))
        return candidate


def _distribution(key: str, dimension: Dimension, recipe: Recipe) -> BaseDistribution:
    if dimension.low is None or dimension.high is None:
        # As the setting itself reads them, so that 2, 2.0 and "2e0" are one choice.
        choices = (recipe.varied({key: choice}).get(key) for choice in dimension.choices or ())
        return CategoricalDistribution(list(dict.fromkeys(choices)))
    if isinstance(recipe.get(key), int):
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)


def _holds(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    return value is not None and distribution.low <= value <= distribution.high
