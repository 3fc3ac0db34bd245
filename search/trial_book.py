"""The driver's side of a sweep: each trial, from its suggestion to its row in the record."""

import json
import math
import re
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from insulab.datasets.sample import Dataset
from insulab.errors import InsulabError
from insulab.models.catalog import make_task
from insulab.models.loop import Epoch, best_epoch
from insulab.models.settings import Recipe
from insulab.models.task import HasEssence
from insulab.progress import Bar
from insulab.search.advisor import Advisor, Candidate
from insulab.search.allowance import Allowance
from insulab.search.settings import SweepSettings
from insulab.search.space import Parameters
from insulab.search.stage import Row, Stage, deserves_another_try, now
from insulab.search.standings import leaders
from insulab.search.trial import News
from insulab.search.warm_start import HINTS, hints
from insulab.store.keys import key_of
from insulab.store.tables import EPOCHS, EVALUATIONS

_SAME_FAILURES = 3  # in a row, and the sweep stops


def weights_file(trial: Row) -> str:
    return f"trials/{trial['key']}.safetensors"


@dataclass
class _Running:
    candidate: Candidate
    attempt: int
    epochs: dict[int, Epoch] = field(default_factory=dict)
    started: datetime | None = None
    news: News | None = None  # the latest from its worker


class TrialBook:
    def __init__(self, stage: Stage, settings: SweepSettings, progress: Bar) -> None:
        self._stage, self._settings, self._progress = stage, settings, progress
        recorded = stage.evaluations()
        self._new = deque(sorted(set(range(settings.trials)) - {r["number"] for r in recorded}))
        # These go last, so that a failure which comes back cannot hold up the rest.
        self._again = deque(filter(deserves_another_try, recorded))
        self.ending: str | None = None  # why there were fewer trials than `sweep.trials`

        hinted = any(number <= HINTS for number in self._new)
        self._advisor = Advisor(
            settings,
            stage.recipe,
            partial(essence, stage.recipe, stage.dataset),
            hints(settings) if hinted else (),
        )
        curves: dict[str, list[Row]] = {}
        for epoch in stage.record.rows(EPOCHS, stage_key=stage.key):
            curves.setdefault(epoch["key"], []).append(epoch)
        for row in recorded:
            self._advisor.recall(row, curves.get(row["key"], ()))
        self._allowance = Allowance(settings, recorded, stage.crew.gpus)
        self._leaders = leaders(recorded, settings.speed_weight)
        self._running: dict[str, _Running] = {}
        self._failures: Counter[str] = Counter()
        self.most = len(self._new) + len(self._again) if self._may_go_on() else 0

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Tune pickles its searcher, to restore it. We resume from the record, so save nothing."""
        return type(None), ()

    def open(self, trial_id: str) -> dict[str, Any] | None:
        """The next trial's config."""
        if not (trial := self._next()):
            return None
        self._running[trial_id] = trial
        to_beat = -math.inf  # where speed counts, any score may be on the front
        if self._leaders and not self._settings.speed_weight:
            to_beat = self._leaders[0]["value"]
        return {"parameters": json.dumps(trial.candidate.parameters), "to_beat": to_beat}

    def hear(self, trial_id: str, news: News) -> bool:
        """Take an epoch's news, and say whether the trial goes on."""
        if isinstance(news.outcome, InsulabError):
            raise news.outcome
        trial = self._running[trial_id]
        trial.news = news
        if isinstance(news.outcome, str):
            self.close(trial_id, "failed", news.outcome)
            return False
        epoch = news.outcome
        self._allowance.spend(epoch.seconds)
        trial.started = trial.started or now() - timedelta(seconds=epoch.seconds)
        repeated = epoch.epoch in trial.epochs  # a trial that lost its worker starts over
        trial.epochs[epoch.epoch] = epoch
        if epoch.epoch == self._settings.epochs:
            self.close(trial_id, "complete")
        elif not repeated and self._advisor.should_stop(
            trial.candidate.number, epoch.epoch, epoch.value
        ):
            self.close(trial_id, "pruned")
        return trial_id in self._running

    def close(self, trial_id: str, status: str, error: str | None = None) -> None:
        trial = self._running.pop(trial_id)
        row = self._row(trial) | {"status": status, "error": error}
        note = f"trial {row['number']} {status}"
        if status != "failed":
            epochs = list(trial.epochs.values())
            best = best_epoch(epochs)
            # Whatever else the machine does can only slow a pass down.
            speed = {"per_second": max(epoch.metrics["per_second"] for epoch in epochs)}
            row |= {"value": best.value, "metrics": best.metrics | speed, "steps": epochs[-1].steps}
            note += f", {row['metric']} {best.value:.3f}"
        self._advisor.tell(row)
        self._store(row, trial)
        self._progress.advance(0 if trial.attempt else 1, note)
        if not trial.attempt:
            self._count_failure(error)

    def _may_go_on(self) -> bool:
        """No budget is so small that the sweep ends without a winner, or without the defaults."""
        if 0 in self._new or not (self._leaders or self._running):
            return True
        spent = self._allowance.used_up()
        if spent and self._new:
            self.ending = f"stopped at {spent}"
        return not spent

    def _next(self) -> _Running | None:
        if not self._may_go_on():
            return None
        if self._new:
            if candidate := self._advisor.ask(self._new.popleft()):
                return _Running(candidate, 0)
            self.ending = "stopped early: the space holds nothing that has not been tried"
            self._new.clear()
        if self._again:
            failed = self._again.popleft()
            return _Running(self._advisor.reopen(failed), failed["attempt"] + 1)
        return None

    def _row(self, trial: _Running) -> Row:
        number, parameters = trial.candidate.number, trial.candidate.parameters
        return {
            "key": key_of(self._stage.key, parameters),
            "attempt": trial.attempt,
            "number": number,
            "role": "search" if number else "default",
            "metric": trial.news and trial.news.metric,
            "goal": "max",
            "value": None,
            "parameters": json.dumps(parameters),
            "started": trial.started or now(),
            "seconds": sum(epoch.seconds for epoch in trial.epochs.values()),
            "gpus": self._stage.crew.gpus,
            "worker": trial.news and trial.news.worker,
        }

    def _store(self, row: Row, trial: _Running) -> None:
        """Only the leaders' weights are kept, and a recorded leader is never without them."""
        stage = self._stage
        self._leaders = leaders([*self._leaders, row], self._settings.speed_weight)
        weights = None
        if trial.news:  # Tune holds on to each trial's last news
            weights, trial.news.weights = trial.news.weights, None
        if row not in self._leaders:
            weights = None
        if weights:
            stage.folder.write(weights_file(row), weights)
        stage.add(EPOCHS, ({"key": row["key"], **vars(epoch)} for epoch in trial.epochs.values()))
        stage.add(EVALUATIONS, [row])
        if weights:
            stage.record.flush()
            kept = set(map(weights_file, self._leaders))
            for name in {entry.name for entry in stage.folder.list("trials/")} - kept:
                stage.folder.delete(name)

    def _count_failure(self, error: str | None) -> None:
        """Errors are the same but for their numbers, such as the memory that was free."""
        kind = re.sub(r"\d[\w.]*", "", error or "")
        self._failures = Counter({kind: self._failures[kind] + 1} if error else {})
        if self._failures[kind] >= _SAME_FAILURES:
            raise InsulabError(
                f"{_SAME_FAILURES} trials in a row failed with {error}\n"
                "logs/ray.log has the traceback. The same command goes on with the next trials."
            )


def essence(recipe: Recipe, dataset: Dataset, parameters: Parameters) -> str:
    """A key that settings share when they come to the same training."""
    varied = recipe.varied(parameters)
    try:
        task = make_task(varied.model, dataset)
    except Exception:  # its trial will fail in the same way, and record why
        return key_of(parameters)
    model = task.essence() if isinstance(task, HasEssence) else varied.model.model_dump(mode="json")
    return key_of(model, varied.train.model_dump(mode="json"))
