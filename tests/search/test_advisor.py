import json

from insulab.models.settings import Recipe
from insulab.search.advisor import Advisor
from insulab.search.settings import SweepSettings


def advisor(**settings):
    return Advisor(SweepSettings(**settings), Recipe())


def row(candidate, value):
    parameters = json.dumps(candidate.parameters)
    return {
        "number": candidate.number,
        "parameters": parameters,
        "status": "complete",
        "value": value,
    }


def test_an_advisor_told_of_the_record_suggests_what_the_first_would_have():
    first, second = advisor(), advisor()
    for number in range(8):
        candidate = first.ask(number)
        value = -abs(candidate.parameters["model.k"] - 2)
        first.tell(number, "complete", value)
        second.recall(row(candidate, value), [])
    assert second.ask(8) == first.ask(8) != advisor().ask(8)


def test_asha_remembers_earlier_sittings_and_spares_the_defaults():
    earlier, later = advisor(), advisor()
    for number in (1, 2):
        later.recall(row(earlier.ask(number), 0.8), [{"epoch": 1, "value": 0.8}])
    for number in (0, 3, 4):
        later.ask(number)
    assert not later.should_stop(0, 1, 0.1)
    assert later.should_stop(3, 1, 0.2)
    assert not later.should_stop(4, 1, 0.9)


def test_choices_are_each_tried_once():
    choosing = advisor(space={"model.k": {"choices": [1, 1.0, "1.3", 1.6]}})
    tried = [choosing.ask(number).parameters["model.k"] for number in range(3)]
    assert sorted(tried) == [1.0, 1.3, 1.6]
    assert choosing.ask(3) is None


def test_the_first_trial_may_lie_outside_the_space_and_integers_stay_whole():
    choosing = advisor(space={"model.size": {"low": 48, "high": 56}})
    assert choosing.ask(0).parameters == {"model.size": Recipe().model.size}
    assert choosing.ask(1).parameters["model.size"] in range(48, 57)
