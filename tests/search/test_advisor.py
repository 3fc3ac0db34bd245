import json
from functools import partial

import numpy as np
import pytest

from insulab.models.settings import Recipe
from insulab.search.advisor import Advisor, Candidate
from insulab.search.settings import SPACES, SweepSettings
from insulab.search.trial_book import essence


def advisor(**settings):
    return Advisor(SweepSettings(**settings), Recipe())


def row(candidate, value):
    parameters = json.dumps(candidate.parameters)
    return {
        "number": candidate.number,
        "parameters": parameters,
        "status": "complete",
        "value": value,
        "metrics": {"per_second": 1 + candidate.number},
    }


def test_an_advisor_told_of_the_record_suggests_what_the_first_would_have():
    first, second = advisor(), advisor()
    for number in range(8):
        candidate = first.ask(number)
        value = -abs(candidate.parameters["model.k"] - 2)
        first.tell(row(candidate, value))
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


def search(advising, trials, score=lambda parameters: 0.0):
    tried = []
    while len(tried) < trials and (candidate := advising.ask(len(tried))):
        advising.tell(row(candidate, score(candidate.parameters)))
        tried.append(candidate.parameters)
    return tried


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_a_model_of_the_scores_closes_in_on_the_best(sampler):
    closing = advisor(sampler=sampler, space={"model.k": {"low": 2, "high": 12}})  # without 1.3
    tried = search(closing, 12 if sampler == "gp" else 60, lambda p: -abs(p["model.k"] - 8))
    later = tried[len(tried) // 2 :]
    assert np.median([abs(p["model.k"] - 8) for p in later]) < 1.25  # at random, 2.5


def test_a_grid_is_tried_once_and_beta_follows_alpha():
    space = {**SPACES["paper-alpha"], "model.block_attention": {"choices": [None, "se"]}}
    tried = search(advisor(sampler="grid", space=space), 100)
    assert len(tried) == 2 * len(space["model.alpha"].choices)  # the defaults are one of them
    assert all(p["model.alpha"] + p["model.beta"] == pytest.approx(1) for p in tried)


def test_a_size_that_goes_in_steps_is_drawn_in_steps():
    settings = SweepSettings(sampler="random", space={"model.size": {"low": 64, "high": 160}})
    tried = search(Advisor(settings, Recipe(model={"kind": "arg", "size": 320})), 9)
    assert sorted(p["model.size"] for p in tried[1:]) == [64, 96, 128, 160]


def test_values_of_k_that_cut_the_same_patches_are_one_trial(tiny_recipe, tiny_data):
    settings = SweepSettings(sampler="grid", space={"model.k": {"choices": [1.3 + 1e-9, 50, 60]}})
    advising = Advisor(settings, tiny_recipe, partial(essence, tiny_recipe, tiny_data))
    assert [p["model.k"] for p in search(advising, 9)] == [1.3, 50]


def test_hints_follow_the_defaults_as_far_as_they_fit_the_space():
    hints = [{"model.k": 2.0, "model.alpha": 0.5}, {"model.k": 9.0, "model.alpha": 0.3}]
    _, first, second = search(Advisor(SweepSettings(), Recipe(), hints=hints), 3)
    assert (first["model.k"], first["model.alpha"], second["model.alpha"]) == (2.0, 0.5, 0.3)
    assert second["model.k"] <= 2.1


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_nothing_is_pruned_where_speed_counts(sampler):
    racing = advisor(speed_weight=0.2, sampler=sampler)
    search(racing, 5, lambda parameters: parameters["model.k"])
    assert not racing.should_stop(racing.ask(5).number, 1, -1.0)


@pytest.mark.parametrize(
    ("model", "key", "high"),
    [({"kind": "arg"}, "model.denoise", 2), ({"kind": "own:Task", "x": 0}, "model.x", 0.9)],
)
def test_a_real_setting_whose_value_is_written_whole_is_drawn_as_real(model, key, high):
    settings = SweepSettings(space={key: {"low": 0, "high": high}})
    _, *drawn = search(Advisor(settings, Recipe(model=model)), 4)
    assert [bool(parameters[key] % 1) for parameters in drawn] == [True] * 3


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_a_model_of_the_scores_learns_where_training_diverges(sampler):
    wary = advisor(sampler=sampler, space={"model.k": {"low": 1, "high": 11}})
    for number, k in enumerate(np.linspace(1, 11, 21)):
        diverged = {"status": "failed", "value": None, "error": "Diverged: The loss became nan"}
        tried = row(Candidate(number, {"model.k": k}), k)  # the higher the better, up to a point
        wary.recall(tried | diverged if k > 6 else tried, [])
    assert max(wary.ask(number).parameters["model.k"] for number in (21, 22)) < 6.5
