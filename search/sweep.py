"""The sweep: Ray Tune runs the trials that Optuna suggests, and the driver records them."""

import math
from tempfile import TemporaryDirectory
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from insulab.cluster.capacity import Crew, Patience
from insulab.cluster.private import environment
from insulab.datasets.splits import in_folds
from insulab.errors import InsulabError
from insulab.progress import bar, say
from insulab.search.settings import SweepSettings
from insulab.search.stage import Row, Stage
from insulab.search.standings import as_winner, leaders
from insulab.search.trial import TrialWorker
from insulab.search.trial_book import TrialBook, weights_file

_RESTARTS = 3  # of a trial whose worker or node died
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the record is the only log of results
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune would swallow Ctrl-C and seem to have finished
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


def sweep(stage: Stage, settings: SweepSettings) -> Row:
    """Run the trials that the record lacks, and name the best."""
    _warn(settings, stage.crew)
    with bar("sweep", settings.trials, len(stage.evaluations())) as progress:
        book = TrialBook(stage, settings, progress)
        if book.most:
            worker = tune.with_parameters(
                TrialWorker,
                recipe=stage.recipe.varied({"train.epochs": settings.epochs}),
                folds=in_folds(stage.dataset, settings.folds, stage.recipe.seed),
                timed=settings.speed_weight > 0,
            )
            _run_tune(tune.with_resources(worker, stage.crew.bundle), book, stage.crew)
    return _outcome(stage, settings, [book.ending] if book.ending else [])


def _warn(settings: SweepSettings, crew: Crew) -> None:
    if settings.gpu_hours and not crew.gpus:
        say("These workers have no GPU, so sweep.gpu_hours sets no limit. Use sweep.minutes.")
    points = math.prod(len(dimension.choices or ()) for dimension in settings.free.values())
    if settings.sampler == "grid" and points > settings.trials:
        say(f"The grid has {points:,} points. To be sure of all, set sweep.trials={points + 1}.")


def _outcome(stage: Stage, settings: SweepSettings, remarks: list[str]) -> Row:
    trials = stage.evaluations()
    if not (front := leaders(trials, settings.speed_weight)):
        error = next(trial["error"] for trial in trials if trial["error"])
        raise InsulabError(f"No trial of the sweep ran to its end. One failed with {error}")
    if settings.speed_weight:
        remarks.append(f"picked by TOPSIS from a Pareto front of {len(front)}")
    return {
        "winner": as_winner(front[0]),
        "default_value": next(trial["value"] for trial in trials if trial["role"] == "default"),
        "weights": weights_file(front[0]) if settings.folds == 1 else None,
        "remarks": remarks,
    }


class _Suggester(Searcher):
    def __init__(self, book: TrialBook) -> None:
        super().__init__()
        self._book = book

    def suggest(self, trial_id: str) -> Any:
        return self._book.open(trial_id) or Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if error:
            self._book.close(trial_id, "failed", f"its worker died {_RESTARTS + 1} times")


class _Referee(FIFOScheduler):
    def __init__(self, book: TrialBook) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._book = book
        self.workers: Any = None  # Tune's manager of them, once there is a trial

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return self._book.__reduce__()

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self.workers = tune_controller._actor_manager

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.CONTINUE if self._book.hear(trial.trial_id, result["news"]) else self.STOP


class _Lookout(tune.Callback):
    """Tune would wait for room for ever, and say nothing."""

    def __init__(self, crew: Crew, referee: _Referee) -> None:
        self._patience, self._referee = Patience(crew), referee

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        # A trial is still pending while its worker, which has found room, imports torch.
        if (workers := self._referee.workers) and workers.num_live_actors:
            self._patience.reset()
        self._patience.wait()


def _run_tune(trainable: Any, book: TrialBook, crew: Crew) -> None:
    referee = _Referee(book)
    with TemporaryDirectory(prefix="insulab-") as scratch, environment(_TUNE_ENVIRONMENT):
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Suggester(book),
                scheduler=referee,
                num_samples=book.most,
                max_concurrent_trials=crew.workers,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                verbose=0,
                callbacks=[_Lookout(crew, referee)],
                failure_config=tune.FailureConfig(max_failures=_RESTARTS),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except KeyboardInterrupt:  # Tune tidies up after any other exception
            if referee.workers:
                referee.workers.cleanup()
            raise
        except tune.TuneError as error:
            if isinstance(error.__context__, InsulabError):  # ours, from the referee
                raise error.__context__ from None
            raise
