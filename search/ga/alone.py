"""An evolution that belongs to no run: its record lasts only until it ends."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from insulab.cluster.capacity import await_room, search_crew
from insulab.cluster.pool import Pool
from insulab.cluster.session import ray_session
from insulab.cluster.settings import Resources
from insulab.search.ga.evolution import Evolution, Workers
from insulab.search.ga.genome import Genes
from insulab.search.ga.genomes import stored_genes
from insulab.search.ga.judge import Books
from insulab.search.ga.settings import EvolveSettings
from insulab.search.ga.subject import Subject
from insulab.search.stage import Row
from insulab.store.files import open_folder
from insulab.store.record import Record
from insulab.store.tables import EVALUATIONS


class Findings(NamedTuple):
    genes: Genes  # the winner's
    outcome: Row
    rows: list[Row]


class ThisProcess:
    def share(self, make: Callable[[], Callable[[Any], Any]]) -> Any:
        return make()

    def run(
        self, make: Any, jobs: Iterable[Any], *, survive: bool = False
    ) -> Iterator[tuple[int, Any]]:
        return enumerate(map(make, jobs))


def evolve_alone(
    subject: Subject, settings: EvolveSettings, workers: Workers | None = None
) -> Findings:
    with TemporaryDirectory(prefix="insulab-") as scratch:
        folder = open_folder(scratch)
        with Record(folder) as record:
            books = Books(folder, record, "alone")
            outcome = Evolution(subject, settings, workers or ThisProcess(), books).run()
            [winner] = record.rows(EVALUATIONS, key=outcome["winner"]["key"])
            return Findings(stored_genes(folder, winner), outcome, record.rows(EVALUATIONS))


@contextmanager
def on_ray(count: int) -> Iterator[Pool]:
    """Workers on the Ray that this process has joined, or else on a private one."""
    with ray_session(None, io.StringIO()):
        await_room(crew := search_crew(Resources(workers=count)))
        with Pool(crew) as pool:
            yield pool
