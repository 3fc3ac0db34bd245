"""Running a generator on Ray Train's workers, with what it yields handed to the driver.

Checkpoints travel this way too. So workers need no shared disk and no right to write, and
everything in a run's folder is written by the one process that holds its lease.
"""

import os
import queue
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import ray
from ray import train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from insulab.cluster.capacity import Crew, Patience
from insulab.cluster.pool import hide_unreserved_gpus
from insulab.cluster.rendezvous import backend_config
from insulab.cluster.session import on_this_node
from insulab.errors import InsulabError

T = TypeVar("T")


class WorkerLost(InsulabError):
    """A training worker or its node died. Starting again from the last checkpoint may succeed."""


def run_together(crew: Crew, work: Callable[[], Iterator[T]]) -> Iterator[T]:
    """Run `work` on every worker, in one torch.distributed group; yield what the first yields."""
    # A thread for each worker, as all may bring an error at once, and `take` must still get one.
    options = {"num_cpus": 0, "max_concurrency": crew.workers + 3, "label_selector": on_this_node()}
    relay: Any = ray.remote(_Relay).options(**options).remote()
    with TemporaryDirectory(prefix="insulab-") as scratch:
        try:
            relay.fit.remote(crew, partial(_on_worker, relay, ray.put(work)), Path(scratch))
            patience = Patience(crew)  # Ray Train would wait for room for ever
            while not ray.get(relay.has_begun.remote(1)):
                patience.wait()
            while (message := ray.get(relay.take.remote())) is not None:
                if isinstance(message, Exception):
                    raise message
                yield message
        finally:
            ray.kill(relay)  # it owns Ray Train's controller, which owns the workers


class _Relay:
    """Hosts the blocking `fit`, and the messages: values, then an error or None."""

    def __init__(self) -> None:
        self._messages: queue.Queue[Any] = queue.Queue(maxsize=1)  # checkpoints must not pile up
        self._begun = threading.Event()
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
        os.environ["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # every epoch is saved anyway
        os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.5"

    def begin(self) -> None:
        self._begun.set()

    def has_begun(self, seconds: float) -> bool:
        return self._begun.wait(seconds)

    def put(self, message: Any) -> None:
        self.begin()
        self._messages.put(message)

    def take(self) -> Any:
        return self._messages.get()

    def fit(self, crew: Crew, work: Callable[[], None], scratch: Path) -> None:
        try:
            DataParallelTrainer(  # TorchTrainer is this, and an import of torch
                lambda: work(),
                backend_config=backend_config(scratch, crew.workers, crew.gpus > 0),
                scaling_config=train.ScalingConfig(
                    num_workers=crew.workers,
                    use_gpu=crew.gpus > 0,
                    resources_per_worker=crew.bundle,
                ),
                run_config=train.RunConfig(name="train", storage_path=str(scratch)),
            ).fit()
        except train.TrainingFailedError as error:
            self.put(WorkerLost(str(error)))
        except Exception as error:
            self.put(error)
        else:
            self.put(None)


def _on_worker(relay: Any, work: "ray.ObjectRef[Callable[[], Iterator[Any]]]") -> None:
    hide_unreserved_gpus()
    first = train.get_context().get_world_rank() == 0
    if first:
        relay.begin.remote()
    try:
        for message in ray.get(work)():
            if first:
                ray.get(relay.put.remote(message))
    except InsulabError as error:  # trying again would not help
        ray.get(relay.put.remote(error))
