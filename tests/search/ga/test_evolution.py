import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from insulab.models.loop import initial_model
from insulab.models.optimiser import make_optimiser
from insulab.search.ga.course import Job, plan_course, set_rate
from insulab.search.ga.genomes import stored_genes
from insulab.search.ga.heads import FeatureMaker, Features, HeadFitness
from insulab.search.ga.layout import Layout
from insulab.search.ga.settings import EvolveSettings
from insulab.search.ga.whole import WholeFitness
from insulab.store.files import open_folder


def essence(rows):
    return sorted((r["stage"], r["number"], r["key"], r["value"], r["parents"]) for r in rows)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_batch_of_heads_trains_as_each_would_alone(classifier, optimizer):
    recipe = classifier.recipe.varied({"train.optimizer": optimizer})
    subject = replace(classifier, recipe=recipe)
    layout, embed = Layout(subject, EvolveSettings()), FeatureMaker(subject)
    minibatches = [embed(("train", range(first, first + 8))) for first in (0, 8, 16)]
    features, task = Features(minibatches, embed(("val", range(10)))), layout.task
    chromosomes = [layout.newcomer(np.random.default_rng(seed)) for seed in range(5)]
    model = initial_model(task, 0)

    def alone(chromosome):
        model.load_state_dict(layout.genome.genes(chromosome).state, strict=False)
        head = deepcopy(model.get_submodule(task.head))
        optimiser = make_optimiser(head.parameters(), recipe.train)
        for step, minibatch in enumerate(minibatches):
            set_rate(optimiser, recipe.train, step, 3)
            optimiser.zero_grad()
            task.head_loss(head, tuple(map(torch.tensor, minibatch))).backward()
            optimiser.step()
        return task.head_loss(head, tuple(map(torch.tensor, features.validation))).item()

    together = HeadFitness(subject, layout.genome, features)(Job(chromosomes, 3))
    expected = [alone(chromosome) for chromosome in chromosomes]
    assert [result.loss for result in together] == pytest.approx(expected, 1e-4)
    assert len(set(expected)) == 5


@pytest.mark.parametrize("write_back", [False, True])
def test_an_extended_evolution_is_the_one_that_never_paused(evolve, detector, write_back):
    settings = {"layers": ["rpn.shared"], "steps": 1, "population": 4, "examples": 2}
    settings |= {"write_back": write_back, "finalists": 0, "random_control": False}
    _, first = evolve(detector, generations=2, **settings)
    outcome, rows = evolve(detector, generations=3, **settings)
    whole_outcome, whole = evolve(detector, "whole", generations=3, **settings)
    assert rows[: len(first)] == first
    assert (outcome, essence(rows)) == (whole_outcome, essence(whole))
    assert len({row["key"] for row in rows}) == len(rows) > len(first)


def test_the_longer_runs_of_finalists_and_controls_decide(evolve, classifier):
    outcome, rows = evolve(classifier, steps=2, longer=3, finalists=2)
    short, long = ([r for r in rows if r["stage"] == s] for s in ("evolve", "evolve-final"))
    assert sum(r["role"] == "random" for r in short) == len(short) / 2
    assert {r["role"] for r in long} == {"default", "search", "random"}
    assert {r["steps"] for r in long} == {6}
    best = min((r for r in long if r["role"] != "random"), key=lambda row: row["value"])
    assert [outcome["winner"]["key"]] == best["parents"]
    assert "rank correlation" in outcome["remarks"][-1]


def test_evolved_anchors_cover_more_than_either_start(evolve, detector, tmp_path):
    outcome, rows = evolve(detector, population=16, generations=8)
    folder = open_folder(tmp_path / "run")
    shown = folder.read_json("genomes/key/anchors.json")["sets"]
    assert shown["evolved"]["coverage"] > shown["kmeans"]["coverage"] > shown["default"]["coverage"]
    [winner] = [row for row in rows if row["key"] == outcome["winner"]["key"]]
    assert stored_genes(folder, winner).state["rpn.anchors"].tolist() == shown["evolved"]["anchors"]


@pytest.mark.parametrize("steps", [0, 1])
def test_anchors_that_match_nothing_rank_last(evolve, detector, monkeypatch, steps):
    huge = torch.tensor([[0.0, 0, 1024, 1024, 0]] * 15)
    monkeypatch.setattr(type(detector.task()), "fitted_anchors", lambda task, count: huge)
    _, rows = evolve(detector, steps=steps, generations=1, finalists=0, prune=False, examples=2)
    last = max(rows, key=lambda row: row["value"] or np.inf)
    assert (last["role"], last["steps"]) == ("kmeans", 0)


def test_a_smaller_loss_weight_gains_nothing_by_itself(detector):
    weight = {"model.box_weight": {"low": 0.01, "high": 4}}
    layout = Layout(detector, EvolveSettings(settings=weight))
    small = layout.genome.encode({"model.box_weight": torch.tensor([0.01])}, layout.default)
    course = plan_course(layout.task, detector.recipe, 1, 2, 2)
    usual, gamed = WholeFitness(detector, layout.genome, course)(Job([layout.default, small], 0))
    assert usual.loss == gamed.loss


def test_learning_settings_are_handed_on_and_hopeless_ones_dropped(evolve, classifier):
    rate = {"train.lr": {"low": 1e-4, "high": 10, "log": True}}
    small = replace(classifier, recipe=classifier.recipe.varied({"train.batch_size": 4}))
    outcome, rows = evolve(small, layers=[], settings=rate, steps=3, finalists=0, examples=4)
    [winner] = [row for row in rows if row["key"] == outcome["winner"]["key"]]
    assert outcome["winner"]["parameters"] == json.loads(winner["parameters"]) != {}
    assert {row["steps"] for row in rows if row["status"] == "pruned"} == {1}


@pytest.mark.parametrize(
    ("limit", "reason"), [({"stall": 1}, "no new best"), ({"minutes": 1e-9}, "had spent")]
)
def test_it_stops_early_and_says_why(evolve, detector, limit, reason):
    outcome, rows = evolve(detector, generations=100, **limit)
    assert reason in outcome["remarks"][0]
    assert max(row["generation"] for row in rows) < 20
