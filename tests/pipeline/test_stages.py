"""Stages alone and extended, on one private Ray that the tests' own process has started."""

import os
from pathlib import Path

import pytest
import ray
import torch
import yaml

import insulab
from insulab.cluster.private import environment, private_ray
from insulab.search.ga.genomes import stored_start
from insulab.store.record import read_table
from insulab.store.tables import EVALUATIONS, PREDICTIONS


@pytest.fixture(scope="module")
def environment_before(tmp_path_factory):
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    toy = {"PYTHONPATH": path, "TOY_LOG": str(tmp_path_factory.mktemp("toy") / "seen")}
    with environment(toy):
        before = dict(os.environ)
        with private_ray():
            yield before


@pytest.fixture
def run(environment_before, tiny_study, tmp_path):
    def stage(name, *overrides):
        return insulab.run(tiny_study, [f"storage={tmp_path}", *overrides], stages=[name])

    return stage


@pytest.fixture
def toy(environment_before, tiny_study, tmp_path):
    """Runs stages on a task whose true scores are known."""
    study = {
        "data": {"path": str(tiny_study.parent / "photos")},
        "model": {"kind": "toy_task:Toy", "x": 0.0, "gain": 1.0},
        "sweep": {"epochs": 2, "space": {"model.x": {"low": 0, "high": 1}}},
        "evolve": {"generations": 0},
        "resources": {"workers": 1, "cpus": 1},
        "storage": ".",
    }
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(study))
    return lambda names, *more: insulab.run(tmp_path / "toy.yaml", more, stages=names.split())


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


def test_a_planted_gain_reads_better_and_a_new_winner_retires_the_verdict(toy, tiny_data):
    first = toy("sweep verdict", "sweep.trials=4")
    verdict = first.verdict
    gain = next(f["gain"] for f in verdict["finalists"] if f["trial"] == verdict["trial"])
    assert verdict["reading"] == "better"
    assert gain["low"] < verdict["winner"]["parameters"]["model.x"] < gain["high"]
    assert first.summary().splitlines()[1].startswith("Verdict: better.")
    assert set(first.rows("verdict")["seed"]) == {1, 2, 3}
    seen = set(Path(os.environ["TOY_LOG"]).read_text().split())
    assert seen == {photo.name for photo in tiny_data.only(["train", "val"]).photos}

    longer = toy("sweep", "sweep.trials=20")
    assert list(longer.rows("sweep")["number"]) == [*range(20)]
    assert list(longer.rows("sweep")["key"][:4]) == list(first.rows("sweep")["key"])
    assert longer.winner["sweep"]["value"] > first.winner["sweep"]["value"]
    ends = longer.rows("sweep")[["status", "steps"]].itertuples(index=False, name=None)
    assert set(ends) == {("complete", 2), ("pruned", 1)}
    assert list(longer.stages) == ["sweep"]
    assert "verdict" in read_table(longer.folder, EVALUATIONS)["stage"].to_pylist()
    assert [file.name for file in longer.folder.list("trials/")] == [
        longer.stages["sweep"]["weights"]
    ]

    warm = ["name=warm", f"sweep.start_from={longer.folder}", "sweep.trials=3"]
    both = toy("sweep", *warm, "sweep.folds=2", "sweep.speed_weight=0.2")
    trials = both.rows("sweep")
    assert trials["model.x"].iloc[1] == longer.winner["sweep"]["parameters"]["model.x"]
    assert list(trials["steps"]) == [4] * 3  # two epochs of a step, in each fold
    assert both.winner["sweep"]["key"] in set(both.pareto_front["key"])


def test_failures_stop_a_sweep_and_only_the_machines_are_tried_again(toy, tmp_path):
    (fault := tmp_path / "fault").touch()
    space = "sweep.space={train.lr: {choices: [1.0e+30, 0.001, 0.002]}}"
    settings = [space, "sweep.sampler=grid", "sweep.pruning=none", f"model.fails_with={fault}"]
    with pytest.raises(insulab.InsulabError, match="3 trials in a row failed with MemoryError"):
        toy("sweep", *settings, "sweep.minutes=60")
    fault.unlink()
    trials = toy("sweep", *settings, "sweep.minutes=60").rows("sweep").set_index("train.lr")
    assert list(trials["attempt"]) == [1, 1, 1, 0]
    assert list(trials["status"]) == ["complete", "failed", "complete", "complete"]
    assert "Diverged" in trials.loc[1e30, "error"]
    again = toy("sweep", *settings, "sweep.minutes=90")
    assert len(read_table(again.folder, EVALUATIONS)) == 7
    assert "nothing that has not been tried" in again.summary()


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
