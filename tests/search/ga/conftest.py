import pytest

from insulab.search.ga.alone import ThisProcess
from insulab.search.ga.evolution import Evolution
from insulab.search.ga.judge import Books
from insulab.search.ga.settings import EvolveSettings
from insulab.search.ga.subject import Subject
from insulab.store.files import open_folder
from insulab.store.record import Record
from insulab.store.tables import EVALUATIONS
from insulab.study import load_study


@pytest.fixture(scope="session")
def classifier(tiny_recipe, tiny_data):
    return Subject.of(tiny_recipe, tiny_data)


@pytest.fixture(scope="session")
def detector(tiny_study, tiny_data):
    model = {"kind": "arg", "size": 64, "detail": 0, "channels": 8, "anchors": "usual"}
    overrides = {"model": model, "train.batch_size": 2}
    return Subject.of(load_study(tiny_study, overrides).recipe, tiny_data)


@pytest.fixture
def evolve(tmp_path):
    """Evolves in this process, and gives the outcome and every row of the record."""

    def run(subject, name="run", **settings):
        folder = open_folder(tmp_path / name)
        chosen = EvolveSettings(**{"population": 6, "generations": 3, **settings})
        with Record(folder) as record:
            outcome = Evolution(subject, chosen, ThisProcess(), Books(folder, record, "key")).run()
            return outcome, record.rows(EVALUATIONS)

    return run
