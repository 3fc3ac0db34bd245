"""A flight's photos, spread over Ray."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from typing import TextIO

from insulab.cluster.capacity import search_crew
from insulab.cluster.pool import Pool
from insulab.cluster.session import ray_session
from insulab.cluster.settings import Resources
from insulab.models.inspection.findings import Origin, Report, unreadable
from insulab.models.inspection.flight import Shot
from insulab.models.inspection.inspecting import Work
from insulab.progress import say


def over_ray(
    address: str | None,
    workers: int | None,
    open_log: Callable[[], AbstractContextManager[TextIO]],
    make: Callable[[], Work],
    shots: Sequence[Shot],
) -> Generator[Report, None, None]:
    """The reports, in order. Workers read the photos and write the pictures themselves."""
    with open_log() as log, ray_session(address, log):
        crew = search_crew(Resources(workers=workers), len(shots))
        say(f"Inspecting with workers of {crew}.")
        early: dict[int, Report | None] = {}
        with Pool(crew) as pool:
            finished = pool.run(pool.share(make), shots, survive=True)
            for place, shot in enumerate(shots):
                while place not in early:
                    early.update([next(finished)])
                cause = "it kills its workers, most likely for lack of memory."
                yield early.pop(place) or unreadable(Origin(shot.name), cause)
