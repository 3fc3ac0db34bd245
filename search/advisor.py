"""Optuna's side of a sweep: what to try next, and which trials to cut short.

It keeps no state of its own. A new advisor that is told what the record holds carries on from
there, so nothing is unpickled to resume, and a finished sweep can be extended.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from insulab.analysis.optuna_study import STATES
from insulab.models.settings import Recipe
from insulab.search.settings import SweepSettings
from insulab.search.space import Parameters, Space
from insulab.search.stage import Row, deserves_another_try
from insulab.search.standings import speed_of
from insulab.store.keys import key_of

_RANDOM_TRIALS = 5  # before a model of the scores has enough to go on
_DRAWS = 200  # without anything new, a space counts as used up


@dataclass(frozen=True)
class Candidate:
    number: int
    parameters: Parameters


class Advisor:
    def __init__(
        self,
        settings: SweepSettings,
        recipe: Recipe,
        essence: Callable[[Parameters], str] = key_of,
        hints: Sequence[Parameters] = (),
    ) -> None:
        """Parameters with one `essence` are suggested once. `hints` follow the first trial."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._settings, self._seed = settings, recipe.seed
        self._essence, self._hints = essence, hints
        self._space = Space(settings, recipe)
        self._grid = self._space.grid()
        self._study = optuna.create_study(
            directions=["maximize"] * (2 if settings.speed_weight else 1),
            pruner=optuna.pruners.SuccessiveHalvingPruner(
                settings.grace_epochs, reduction_factor=2
            ),
        )
        self._trials: dict[int, optuna.Trial] = {}
        self._scores: list[list[float]] = []
        self._drawn: set[str] = set()  # since an essence may be slow to work out
        self._essences: set[str] = set()
        self._claim(self._space.defaults)

    def recall(self, evaluation: Row, epochs: Iterable[Row]) -> None:
        """Learn of a trial from an earlier sitting."""
        number = self.reopen(evaluation).number
        for epoch in epochs:
            self.should_stop(number, epoch["epoch"], epoch["value"])
        self.tell(evaluation)

    def reopen(self, evaluation: Row) -> Candidate:
        """A recorded trial, as if it had just been suggested."""
        return self._open(Candidate(evaluation["number"], json.loads(evaluation["parameters"])))

    def ask(self, number: int) -> Candidate | None:
        """Trial 0 is the study's own values. None when there is nothing new to try."""
        if number == 0:
            return self._open(Candidate(0, self._space.defaults))
        for draw, (sampler, fixed) in enumerate(self._draws(number)):
            # One sampler with one seed would repeat its first draws after each resume.
            seed = int(np.random.SeedSequence([self._seed, number, draw]).generate_state(1)[0])
            self._study.sampler = _sampler(sampler, seed)
            self._study.enqueue_trial(fixed)
            trial = self._study.ask(self._space.distributions)
            if self._claim(parameters := self._space.completed(trial.params)):
                self._trials[number] = trial
                return Candidate(number, parameters)
            self._study.tell(trial, state=TrialState.FAIL)
        return None

    def should_stop(self, number: int, epoch: int, value: float) -> bool:
        """ASHA's decision. The first trial always runs in full: it is what the rest must beat."""
        if not self._settings.prunes or epoch >= self._settings.epochs:
            return False
        self._trials[number].report(value, epoch)
        return self._trials[number].should_prune() and number != 0

    def tell(self, evaluation: Row) -> None:
        trial, state = self._trials.pop(evaluation["number"]), STATES[evaluation["status"]]
        # Samplers ignore failed trials, and would go on suggesting settings that diverge.
        diverged = state == TrialState.FAIL and not deserves_another_try(evaluation)
        values = None
        if trial.params.keys() != self._space.distributions.keys():
            state = TrialState.FAIL  # Optuna would model only the keys that every trial has
        elif diverged and self._settings.sampler != "gp":
            state = TrialState.PRUNED
        elif diverged:
            values = np.min(self._scores, axis=0).tolist() if self._scores else None
        elif state == TrialState.COMPLETE or (
            state == TrialState.PRUNED and self._settings.sampler == "gp"  # it ignores those too
        ):
            speeds = [speed_of(evaluation)] if self._settings.speed_weight else []
            self._scores.append(values := [evaluation["value"], *speeds])
        self._study.tell(trial, values, TrialState.COMPLETE if values else state)

    def _draws(self, number: int) -> Iterator[tuple[str, Parameters]]:
        """Each a sampler, and the values that it is not free to choose."""
        for hint in self._hints[number - 1 : number]:
            yield "random", self._space.inside(hint)
        if self._settings.sampler == "grid":
            yield from (("random", point) for point in self._grid)
        else:
            yield self._settings.sampler, {}
            yield from [("random", {})] * _DRAWS

    def _claim(self, parameters: Parameters) -> bool:
        """Note them as tried, and say whether they were new."""
        before = len(self._essences)
        if (key := key_of(parameters)) not in self._drawn:
            self._drawn.add(key)
            self._essences.add(self._essence(parameters))
        return len(self._essences) > before

    def _open(self, candidate: Candidate) -> Candidate:
        # The study's own values may lie outside the space; the sampler then learns nothing there.
        inside = self._space.inside(candidate.parameters)
        self._study.enqueue_trial(inside)
        distributions = {key: self._space.distributions[key] for key in inside}
        self._trials[candidate.number] = self._study.ask(distributions)
        self._claim(candidate.parameters)
        return candidate


def _sampler(name: str, seed: int) -> BaseSampler:
    if name == "random":
        return RandomSampler(seed)
    return (GPSampler if name == "gp" else TPESampler)(n_startup_trials=_RANDOM_TRIALS, seed=seed)
