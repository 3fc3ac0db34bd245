"""The sweep: Ray Tune runs the trials that Optuna suggests, and the driver records them."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from insulab.cluster.capacity import Crew, Patience
from insulab.cluster.private import environment
from insulab.errors import InsulabError
from insulab.models.loop import Epoch, best_epoch
from insulab.progress import Bar, bar
from insulab.search.advisor import Advisor, Candidate
from insulab.search.settings import SweepSettings
from insulab.search.stage import Row, Stage, now
from insulab.search.trial import News, TrialWorker
from insulab.store.keys import key_of
from insulab.store.tables import EPOCHS, EVALUATIONS

_RESTARTS = 3  # of a trial whose worker or node died
_SAME_FAILURES = 3  # in a row, and the sweep stops
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the record is the only log of results
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune would swallow Ctrl-C and seem to have finished
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


def sweep(stage: Stage, settings: SweepSettings) -> Row:
    """Run the trials that the record lacks, and name the best."""
    recipe = stage.recipe.varied({"train.epochs": settings.epochs})
    with bar("sweep", settings.trials, len(stage.evaluations())) as progress:
        book = _TrialBook(stage, settings, progress)
        if book.waiting:
            worker = tune.with_parameters(TrialWorker, recipe=recipe, dataset=stage.dataset)
            _run_tune(tune.with_resources(worker, stage.crew.bundle), book, stage.crew)
    return stage.outcome()


@dataclass
class _Running:
    candidate: Candidate
    key: str
    epochs: dict[int, Epoch] = field(default_factory=dict)
    news: News | None = None  # the latest from its worker


class _TrialBook:
    """Follows each trial from its suggestion to its row in the record."""

    def __init__(self, stage: Stage, settings: SweepSettings, progress: Bar) -> None:
        self._stage, self._settings, self._progress = stage, settings, progress
        self._advisor = Advisor(settings, stage.recipe)
        self._running: dict[str, _Running] = {}
        self._failures: Counter[str] = Counter()
        self.release: Callable[[], None] = lambda: None  # frees Tune's workers at once
        recorded = stage.evaluations()
        for row in recorded:
            self._advisor.recall(row, stage.record.rows(EPOCHS, key=row["key"]))
        self.waiting = sorted(set(range(settings.trials)) - {row["number"] for row in recorded})

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Tune pickles its searcher, to restore it. We resume from the record, so save nothing."""
        return type(None), ()

    def open(self, trial_id: str) -> dict[str, Any] | None:
        """The next trial's config."""
        if not self.waiting or not (candidate := self._advisor.ask(self.waiting.pop(0))):
            return None
        key = key_of(self._stage.key, candidate.parameters)
        self._running[trial_id] = _Running(candidate, key)
        return {"parameters": json.dumps(candidate.parameters)}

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
        epochs, number = list(trial.epochs.values()), trial.candidate.number
        seconds = sum(epoch.seconds for epoch in epochs)
        row: Row = {
            "key": trial.key,
            "number": number,
            "role": "search" if number else "default",
            "status": status,
            "metric": trial.news and trial.news.metric,
            "goal": "max",
            "value": None,
            "parameters": json.dumps(trial.candidate.parameters),
            "started": now() - timedelta(seconds=seconds),
            "seconds": seconds,
            "worker": trial.news and trial.news.worker,
            "error": error,
        }
        note = f"trial {number} {status}"
        if status != "failed":
            best = best_epoch(epochs)
            row |= {"value": best.value, "metrics": best.metrics, "steps": epochs[-1].steps}
            note += f", {row['metric']} {best.value:.3f}"
        self._advisor.tell(number, status, row["value"])
        self._stage.add(EPOCHS, ({"key": trial.key, **vars(epoch)} for epoch in epochs))
        self._stage.add(EVALUATIONS, [row])
        self._progress.advance(note=note)
        self._count_failure(error)

    def _count_failure(self, error: str | None) -> None:
        self._failures = Counter({error: self._failures[error] + 1} if error else {})
        if error and self._failures[error] >= _SAME_FAILURES:
            raise InsulabError(f"{_SAME_FAILURES} trials in a row failed with {error}")


class _Suggester(Searcher):
    def __init__(self, book: _TrialBook) -> None:
        super().__init__()
        self._book = book

    def suggest(self, trial_id: str) -> Any:
        return self._book.open(trial_id) or Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if error:
            self._book.close(trial_id, "failed", f"its worker died {_RESTARTS + 1} times")


class _Referee(FIFOScheduler):
    def __init__(self, book: _TrialBook) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._book = book

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._book.release = tune_controller._actor_manager.cleanup

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.CONTINUE if self._book.hear(trial.trial_id, result["news"]) else self.STOP


class _Lookout(tune.Callback):
    """Tune would wait for room for ever, and say nothing."""

    def __init__(self, crew: Crew) -> None:
        self._patience = Patience(crew)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if any(trial.status == Trial.RUNNING for trial in reversed(trials)):
            self._patience.reset()
        self._patience.wait()


def _run_tune(trainable: Any, book: _TrialBook, crew: Crew) -> None:
    with TemporaryDirectory(prefix="insulab-") as scratch, environment(_TUNE_ENVIRONMENT):
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Suggester(book),
                scheduler=_Referee(book),
                num_samples=len(book.waiting),
                max_concurrent_trials=crew.workers,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                verbose=0,
                callbacks=[_Lookout(crew)],
                failure_config=tune.FailureConfig(max_failures=_RESTARTS),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except KeyboardInterrupt:  # Tune tidies up after any other exception
            book.release()
            raise
        except tune.TuneError as error:
            if isinstance(error.__context__, InsulabError):  # ours, from the referee
                raise error.__context__ from None
            raise
