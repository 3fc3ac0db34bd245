"""Stages alone and extended, on one private Ray that the tests' own process has started."""

import os
from pathlib import Path

import pytest
import ray
import torch

import insulab
from insulab.cluster.private import private_ray
from insulab.search.ga.evolve import stored_start
from insulab.store.record import read_table
from insulab.store.tables import EVALUATIONS, PREDICTIONS


@pytest.fixture(scope="module")
def environment_before():
    before = dict(os.environ)
    with private_ray():
        yield before


@pytest.fixture
def run(environment_before, tiny_study, tmp_path):
    def stage(name, *overrides):
        return insulab.run(tiny_study, [f"storage={tmp_path}", *overrides], stages=[name])

    return stage


def test_a_private_ray_leaves_us_and_its_workers_the_real_home(environment_before):
    ours = ("HOME", "RAY_AUTH_TOKEN_PATH", "RAY_USAGE_STATS_ENABLED", "GLOO_SOCKET_IFNAME")
    assert [os.environ.get(name) for name in ours] == [
        environment_before.get(name) for name in ours
    ]
    assert ray.get(ray.remote(lambda: Path.home()).remote()) == Path.home()


def test_evolution_is_the_same_on_one_worker_on_two_and_when_extended(run):
    settings = ["evolve.population=20", "resources.cpus=1"]
    whole = run("evolve", *settings, "evolve.generations=4", "resources.workers=2", "name=whole")
    begun = run("evolve", *settings, "resources.workers=1")
    extended = run("evolve", *settings, "evolve.generations=4", "resources.workers=1")
    columns = ["key", "number", "role", "generation", "value"]
    assert (
        whole.rows("evolve")[columns].values.tolist()
        == extended.rows("evolve")[columns].values.tolist()
    )
    assert extended.winner == whole.winner
    assert len(begun.evaluations) < len(extended.evaluations)
    children = extended.rows("evolve").query("generation > 0 and role == 'search'")
    assert set(children["parents"].explode()) <= set(extended.evaluations["key"])


def test_training_starts_from_the_winners_genes_and_can_go_on(run):
    still = ["train.lr=1e-12", "resources.cpus=1"]  # so that the bundle shows where it started
    evolved = run("evolve", *still)
    winner = (
        evolved.rows("evolve").set_index("key", drop=False).loc[evolved.winner["evolve"]["key"]]
    )
    genes = stored_start(evolved.folder, {**winner, "generation": int(winner["generation"])})
    first = run("train", *still)
    weights = insulab.load_model(str(first.folder)).network.state_dict()
    assert winner["role"] == "search"
    torch.testing.assert_close({name: weights[name].cpu() for name in genes}, genes)

    before = first.epochs
    longer = run("train", *still, "train.epochs=3")
    assert longer.epochs.iloc[:2].equals(before)
    assert list(longer.epochs["epoch"]) == [1, 2, 3]
    assert 2 * len(longer.predictions) == len(read_table(longer.folder, PREDICTIONS))


def test_a_new_winner_retires_the_later_stages_and_failures_are_recorded(run):
    space = "sweep.space={train.lr: {choices: [1.0e+30, 0.001]}}"
    settings = [space, "resources.workers=1", "resources.cpus=1"]
    assert list(run("evolve", *settings, "sweep.trials=1").stages) == ["evolve"]
    extended = run("sweep", *settings, "sweep.trials=9")
    assert extended.winner["sweep"]["parameters"]["train.lr"] in (0.001, 0.003)
    assert list(extended.stages) == ["sweep"]
    trials = extended.rows("sweep").set_index("train.lr")
    assert len(trials) == 3  # there is nothing more to try
    assert trials.loc[1e30, "status"] == "failed"
    assert "Diverged" in trials.loc[1e30, "error"]
    assert "evolve" in read_table(extended.folder, EVALUATIONS)["stage"].to_pylist()


def test_compare_trains_each_variant_and_seed_once(run):
    variants = "compare.variants={ours: {}, again: {model.k: 1.3}, plain: {model.kind: plain}}"
    settings = [variants, "compare.folds=2", "train.epochs=1", "resources.cpus=1"]
    run("compare", *settings, "compare.seeds=1")
    result = run("compare", *settings, "compare.seeds=2")
    table = result.comparison
    assert len(result.evaluations) == 4
    assert list(table.index) == ["ours", "again", "plain"]
    assert list(table["seeds"]) == [2, 2, 2]
    assert (table["balanced_accuracy_low"] < table["balanced_accuracy_high"]).all()
    assert table.loc["plain", "parameters"] < table.loc["ours", "parameters"]
    assert "plain" in result.summary()
    assert "plain" in (result.folder.local / "report.html").read_text()
