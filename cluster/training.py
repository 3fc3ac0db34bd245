"""Running a generator on Ray Train's workers, with what it yields handed to the driver.

Checkpoints travel this way too. So workers need no shared disk and no right to write, and
everything in a run's folder is written by the one process that holds its lease.
"""

import os
import queue
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import ray
from ray import train
from ray.train.torch import TorchTrainer

from insulab.cluster.capacity import Crew, await_nodes
from insulab.cluster.pool import hide_unreserved_gpus
from insulab.cluster.rendezvous import torch_config
from insulab.cluster.session import on_this_node
from insulab.errors import InsulabError

T = TypeVar("T")


class WorkerLost(InsulabError):
    """A training worker or its node died. Starting again from the last checkpoint may succeed."""


def run_together(crew: Crew, work: Callable[[], Iterator[T]]) -> Iterator[T]:
    """Run `work` on every worker, in one torch.distributed group; yield what the first yields."""
    options = {"num_cpus": 0, "max_concurrency": 4, "label_selector": on_this_node()}
    relay: Any = ray.remote(_Relay).options(**options).remote()
    with TemporaryDirectory(prefix="insulab-") as scratch:
        try:
            relay.fit.remote(crew, partial(_on_worker, relay, ray.put(work)), Path(scratch))
            while (message := _next(relay, crew)) is not None:
                if isinstance(message, Exception):
                    raise message
                yield message
        finally:
            ray.kill(relay)  # it owns Ray Train's controller, which owns the workers


def _next(relay: Any, crew: Crew) -> Any:
    message = relay.take.remote()
    while not ray.wait([message], timeout=5)[0]:
        await_nodes(crew, crew.workers)  # Ray Train would wait for lost nodes for ever
    return ray.get(message)


class _Relay:
    """Hosts the blocking `fit`, and the messages: values, then an error or None."""

    def __init__(self) -> None:
        self._messages: queue.Queue[Any] = queue.Queue(maxsize=1)  # checkpoints must not pile up
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
        os.environ["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # every epoch is saved anyway
        os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.5"

    def put(self, message: Any) -> None:
        self._messages.put(message)

    def take(self) -> Any:
        return self._messages.get()

    def fit(self, crew: Crew, work: Callable[[], None], scratch: Path) -> None:
        try:
            TorchTrainer(
                lambda: work(),
                torch_config=torch_config(scratch, crew.workers, crew.gpus > 0),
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
    try:
        for message in ray.get(work)():
            if first:
                ray.get(relay.put.remote(message))
    except InsulabError as error:  # trying again would not help
        ray.get(relay.put.remote(error))
