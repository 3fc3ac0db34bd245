"""Working on threads, a few items ahead of the reader."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def ahead(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    threads: int,
    prepare: Callable[[], object] | None = None,
) -> Generator[Result, None, None]:
    """As `map`, with only a few jobs in hand at a time. Each thread first calls `prepare`."""
    pool = ThreadPoolExecutor(threads, initializer=prepare)
    started: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            started.append(pool.submit(work, job))
            if len(started) > 2 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
