"""The `evolve` stage."""

from insulab.cluster.pool import Pool
from insulab.search.ga.evolution import Evolution
from insulab.search.ga.judge import Books
from insulab.search.ga.settings import EvolveSettings
from insulab.search.ga.subject import Subject
from insulab.search.stage import Row, Stage


def evolve(stage: Stage, settings: EvolveSettings) -> Row:
    books = Books(stage.folder, stage.record, stage.key)
    with Pool(stage.crew) as pool:
        return Evolution(Subject.of(stage.recipe, stage.dataset), settings, pool, books).run()
