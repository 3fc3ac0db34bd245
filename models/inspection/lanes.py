"""Several pictures at once. A core for each is faster than all the cores for one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from insulab.models.hardware import true_float32

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST = 8  # beyond which they queue for Python's lock


def in_lanes(
    work: Callable[[Job], Result], jobs: Iterable[Job], most: int = _MOST
) -> Generator[Result, None, None]:
    """As `map`, on as many threads as torch has. Only a few jobs are in hand at a time."""
    cores = torch.get_num_threads()
    lanes = max(1, min(cores, most, _MOST))
    pool = ThreadPoolExecutor(lanes, "lane", torch.set_num_threads, (cores // lanes,))
    started: deque[Future[Result]] = deque()
    # It is a setting of the whole process, which one lane would else undo under another.
    with true_float32():
        try:
            for job in jobs:
                started.append(pool.submit(work, job))
                if len(started) > 2 * lanes:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(cores)
