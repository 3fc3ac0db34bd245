"""The driver's side of a sweep, on a real record and without Ray."""

import pytest

from insulab.cluster.capacity import Crew
from insulab.errors import InsulabError
from insulab.models.loop import Epoch
from insulab.models.settings import Recipe
from insulab.progress import bar
from insulab.search.settings import SweepSettings
from insulab.search.stage import Stage
from insulab.search.trial import News
from insulab.search.trial_book import TrialBook
from insulab.store.files import open_folder
from insulab.store.record import Record


@pytest.fixture
def sitting(tmp_path, tiny_data):
    """Opens the book of one sweep, again at each call."""
    recipe, folder = Recipe(model={"kind": "toy_task:Toy", "x": 0.0}), open_folder(tmp_path)
    with Record(folder) as record, bar("sweep", 9) as progress:
        stage = Stage("sweep", "key", recipe, tiny_data, Crew(2, 1, 0), folder, record)
        space = {"model.x": {"low": 0, "high": 1}}
        yield lambda **more: TrialBook(stage, SweepSettings(space=space, **more), progress)


def finish(book, name, seconds=1.0):
    book.hear(name, News("worker", Epoch(1, 1, 0.0, 0.5, {"per_second": 1.0}, seconds), "score"))


def test_a_sweep_killed_at_trial_7_does_the_rest_and_then_what_is_added(sitting):
    def run(book, most):
        names = [str(count) for count in range(most) if book.open(str(count))]
        for name in names:
            finish(book, name)
        return len(names)

    killed = sitting(trials=20, epochs=1)
    killed.open("the defaults, which are under way at the kill")
    assert run(killed, 7) == 7
    assert run(sitting(trials=20, epochs=1), 99) == 13
    assert run(sitting(trials=30, epochs=1), 99) == 10
    assert sitting(trials=30, epochs=1).most == 0


def test_the_defaults_are_trained_though_an_earlier_sitting_spent_the_time(sitting):
    first = sitting(epochs=1, minutes=1)
    first.open("defaults"), first.open("other")
    finish(first, "other", seconds=61)

    second = sitting(epochs=1, minutes=1)
    assert second.most
    assert second.open("defaults")["parameters"] == '{"model.x": 0.0}'
    assert second.open("one more") is None
    assert second.ending == "stopped at sweep.minutes=1"


def test_errors_that_differ_only_in_their_numbers_stop_the_sweep(sitting):
    def fail(free):
        book.open(free)
        book.hear(free, News("worker", f"OutOfMemoryError: {free} MiB is free"))

    book = sitting()
    fail("3.5"), fail("120")
    with pytest.raises(InsulabError, match="3 trials in a row failed with OutOfMemoryError: 17"):
        fail("17")


def test_the_text_of_a_result_leaves_out_its_weights():
    assert len(repr(News("worker", "failed", weights=bytes(10_000)))) < 100
