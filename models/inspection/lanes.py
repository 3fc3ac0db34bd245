"""Several pictures at once. A core for each is faster than all the cores for one."""

from collections.abc import Callable, Generator, Iterable
from functools import partial

import torch

from insulab.models.ahead import Job, Result, ahead
from insulab.models.hardware import true_float32

_MOST = 8  # beyond which they queue for Python's lock


def in_lanes(
    work: Callable[[Job], Result], jobs: Iterable[Job], most: int = _MOST
) -> Generator[Result, None, None]:
    """As `map`, on as many threads as torch has. Only a few jobs are in hand at a time."""
    cores = torch.get_num_threads()
    lanes = max(1, min(cores, most, _MOST))
    # It is a setting of the whole process, which one lane would else undo under another.
    with true_float32():
        try:
            yield from ahead(work, jobs, lanes, partial(torch.set_num_threads, cores // lanes))
        finally:
            torch.set_num_threads(cores)
