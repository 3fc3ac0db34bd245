"""Warm workers for many short jobs."""

import os
import socket
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import ray

from insulab.cluster.capacity import Crew, Patience
from insulab.errors import InsulabError

Make = Callable[[], Callable[[Any], Any]]

_DEATHS = 4  # of workers with the same job in hand, before it counts as the job's fault
_POLL_SECONDS = 5


def worker_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def hide_unreserved_gpus() -> None:
    """Ray leaves every GPU visible to a worker that asked for none. Call it before torch looks."""
    if not ray.get_gpu_ids():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


class Pool:
    """Workers that last as long as the `with` block. One that dies is replaced if there is room."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._kind = ray.remote(num_cpus=crew.cpus, num_gpus=crew.gpus)(_Worker)
        self._workers: list[Any] = []
        self._idle: list[Any] = []
        self._starting: dict[ray.ObjectRef[Any], Any] = {}

    def __enter__(self) -> Self:
        for _ in range(self._crew.workers):
            self._hire()
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            ray.kill(worker)

    def share(self, make: Make) -> "ray.ObjectRef[Make]":
        """Ready `make` for `run`. Each worker calls it once, and keeps what it returns."""
        return ray.put(make)

    def run(
        self, make: "ray.ObjectRef[Make]", jobs: Iterable[Any], *, survive: bool = False
    ) -> Iterator[tuple[int, Any]]:
        """Each job's place and result, as they finish.

        A job that keeps killing its workers is an error; or, with `survive`, has the result None.
        """
        waiting, deaths = deque(enumerate(jobs)), Counter[int]()
        patience = Patience(self._crew)
        running: dict[ray.ObjectRef[Any], tuple[Any, int, Any]] = {}
        while waiting or running:
            # Only a worker that has answered gets a job: one still to be placed may never be.
            while waiting and self._idle:
                worker, (place, job) = self._idle.pop(), waiting.popleft()
                # In a list, the reference arrives as it is, and not as what it refers to.
                running[worker.work.remote([make], job)] = (worker, place, job)
            finished, _ = ray.wait([*running, *self._starting], timeout=_POLL_SECONDS)
            if running:
                patience.reset()
            if not finished:
                patience.wait()
            elif (done := finished[0]) in self._starting:
                self._idle.append(self._starting.pop(done))
            else:
                worker, place, job = running.pop(done)
                try:
                    result = _fetch(done)
                except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
                    deaths[place] += 1
                    self._hire()
                    if deaths[place] < _DEATHS + self._crew.workers:  # idle ones may be dead too
                        waiting.appendleft((place, job))
                    elif survive:
                        yield place, None
                    else:
                        raise InsulabError(
                            "Workers keep dying, most likely for lack of memory. Lower "
                            "resources.workers and run this again; logs/ray.log has Ray's account."
                        ) from None
                else:
                    self._idle.append(worker)
                    yield place, result

    def _hire(self) -> None:
        worker: Any = self._kind.remote()
        self._workers.append(worker)
        self._starting[worker.answer.remote()] = worker


class _Worker:
    def __init__(self) -> None:
        hide_unreserved_gpus()
        self._made: dict[ray.ObjectRef[Make], Callable[[Any], Any]] = {}

    def answer(self) -> None:
        pass

    def work(self, shared: list["ray.ObjectRef[Make]"], job: Any) -> Any:
        if (make := shared[0]) not in self._made:
            self._made.clear()
            self._made[make] = ray.get(make)()
        return self._made[make](job)


def _fetch(result: "ray.ObjectRef[Any]") -> Any:
    """As `ray.get`, but our own errors arrive as they were raised, without Ray's traceback."""
    try:
        return ray.get(result)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InsulabError):
            raise error.cause from None
        raise
