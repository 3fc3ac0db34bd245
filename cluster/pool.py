"""Warm workers for many short jobs.

Jobs are Ray tasks, not actor calls: Ray then moves the work of a lost node to whatever is left.
"""

import os
import socket
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

import ray

from insulab.cluster.capacity import Crew
from insulab.errors import InsulabError

B = TypeVar("B")

_RETRIES = 5  # of a job whose process or node died


def worker_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class Pool:
    """Runs `make()(job)` on the crew. Each process calls `make` once, and keeps what it returns."""

    def __init__(self, crew: Crew, make: Callable[[], Callable[[Any], Any]]) -> None:
        self._workers = crew.workers
        self._make = ray.put(make)
        # Without max_calls=0, Ray starts a new process for each task that uses a GPU.
        self._task = ray.remote(
            num_cpus=crew.cpus, num_gpus=crew.gpus, max_calls=0, max_retries=_RETRIES
        )(_work)

    def run(self, jobs: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        """Each job's place and result, as they finish."""
        waiting = enumerate(jobs)
        running: dict[ray.ObjectRef[Any], int] = {}
        try:
            while True:
                for place, job in islice(waiting, self._workers - len(running)):
                    # In a list, the reference arrives as it is and can be the cache's key.
                    running[self._task.remote([self._make], job)] = place
                if not running:
                    return
                [done], _ = ray.wait(list(running))
                yield running.pop(done), fetch(done)
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


def fetch(result: "ray.ObjectRef[B]") -> B:
    """As `ray.get`, but our own errors arrive as they were raised, without Ray's traceback."""
    try:
        return ray.get(result)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InsulabError):
            raise error.cause from None
        raise


def _work(make: list["ray.ObjectRef[Any]"], job: Any) -> Any:
    return _warm(make[0])(job)


@lru_cache(maxsize=1)
def _warm(make: "ray.ObjectRef[Any]") -> Any:
    return ray.get(make)()
