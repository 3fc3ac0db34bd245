import json
import re
import subprocess
import sys

import pytest
from optuna.trial import TrialState

from insulab.analysis.run import SPEED, open_run, open_runs
from insulab.errors import InputError
from insulab.store.lease import Lease
from insulab.store.record import Record
from insulab.store.tables import EVALUATIONS, PREDICTIONS


def change_stage(folder, name, **changes):
    folder.write_json(f"stages/{name}.json", folder.read_json(f"stages/{name}.json") | changes)


def test_tables_have_a_column_for_each_parameter_and_metric(invented):
    run = open_run(str(invented()))
    first = run.rows("sweep").iloc[0]
    assert first[["role", "model.k", "model.beta"]].tolist() == ["default", 1.4, 0.2]
    assert run.rows("evolve")["metrics.diversity"].iloc[0] == 0.5
    assert run.rows("evolve")[["model.k", "metrics.accuracy"]].isna().all(axis=None)
    assert run.predictions.filter(like="scores.").sum(axis=1).tolist() == pytest.approx([1] * 160)
    assert run.epochs.query("stage == 'train'")["epoch"].tolist() == [1, 2, 3, 4, 5]


def test_the_summary_gives_the_score_the_controls_and_the_notes(invented):
    run = open_run(invented())
    text = run.summary()
    assert f"{run.test['balanced_accuracy']:.1%} on 80 synthetic test strings" in text
    assert "24 trials (8 pruned)" in text
    assert f"model.k={run.winner['sweep']['parameters']['model.k']:.4g}" in text
    control = run.rows("evolve").query("role == 'random'")["value"].min()
    assert f"random search {control:.4g}" in text
    assert "Two photos were regrouped." in text
    assert "optimistic" in text
    facts = json.loads(json.dumps(run.to_json(), allow_nan=False))
    assert (facts["state"], facts["synthetic"], facts["test"]) == ("finished", True, run.test)
    assert facts["stages"]["sweep"]["evaluations"] == {"complete": 16, "pruned": 8, "failed": 0}


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({}, r"better\. .* by \+0\.050 \(95% interval \+0\.010 to \+0\.090\); trial \d+ goes on"),
        ({"reading": "worse", "goes_on": 0}, r"Verdict: worse\. .*; the defaults go on\."),
        ({"reading": None, "reason": "too few groups"}, "no verdict on the sweep: too few groups"),
        ({"winner": None}, "It stopped before"),
    ],
)
def test_the_summary_opens_with_the_verdict(invented, changes, says):
    folder = invented(stages=["sweep", "verdict"])
    change_stage(folder, "verdict", **changes)
    assert re.search(says, open_run(folder).summary().splitlines()[1])


def test_the_pareto_front_is_the_trials_that_none_beats_in_both(invented):
    run = open_run(invented(stages=["sweep"], trials=60))
    merits = run.rows("sweep").query("status == 'complete'").set_index("key")[["value", SPEED]]
    unbeaten = {key for key, own in merits.iterrows() if not (merits > own).all(axis=1).any()}
    assert set(run.pareto_front["key"]) == unbeaten
    assert len(unbeaten) > 1


def test_superseded_rows_are_left_out(invented):
    folder = invented()
    change_stage(folder, "evolve", stage_key="evolve-2", winner=None)
    folder.delete("stages/train.json")
    run = open_run(folder)
    assert set(run.evaluations["stage"]) == set(run.epochs["stage"]) == {"sweep"}
    assert run.predictions.empty
    assert (run.test, run.state, list(run.winner)) == (None, "stopped", ["sweep"])


def test_training_on_replaces_the_earlier_model(invented):
    folder = invented(stages=["train"])
    with Record(folder) as record:
        for table in (PREDICTIONS, EVALUATIONS):
            record.add(table, [row | {"key": "longer"} for row in record.rows(table)])
    change_stage(folder, "train", winner=open_run(folder).winner["train"] | {"key": "longer"})
    run = open_run(folder)
    assert run.predictions["key"].tolist() == ["longer"] * 160
    assert run.evaluations["key"].tolist() == ["longer"]
    assert len(run.epochs) == 5


def test_a_pruned_trial_never_leads(invented):
    folder = invented(stages=["sweep"], trials=1)
    change_stage(folder, "sweep", winner=None)
    with Record(folder) as record:
        (default,) = record.rows(EVALUATIONS)
        record.add(EVALUATIONS, [default | {"key": "x", "status": "pruned", "value": 0.999}])
    assert f"best so far: validation balanced accuracy {default['value']:.4g}" in str(
        open_run(folder)
    )


def test_a_run_is_running_while_its_driver_holds_it(invented):
    folder = invented(stages=["sweep"])
    with Lease(folder):
        assert open_run(folder).state == "running"
    assert open_run(folder).state == "searched"


@pytest.mark.parametrize(
    ("key", "value", "edge"),
    [
        ("model.k", 2.95, "high"),
        ("model.k", 0.5, "low"),
        ("model.beta", 0.011, "low"),
        ("model.beta", 0.03, None),  # near the end of a straight scale, but not of a log scale
    ],
)
def test_warns_of_a_winner_at_the_edge(invented, key, value, edge):
    folder = invented(stages=["sweep"])
    parameters = {"model.k": 2.0, "model.alpha": 0.5, "model.beta": 0.1, key: value}
    change_stage(
        folder, "sweep", winner=open_run(folder).winner["sweep"] | {"parameters": parameters}
    )
    warnings = [note for note in open_run(folder).to_json()["notes"] if "edge" in note]
    assert [f"{key}, {value}, is at the {edge} edge" in note for note in warnings] == [True] * bool(
        edge
    )


def test_a_sweep_converts_to_optuna(invented):
    run = open_run(invented())
    study = run.to_optuna()
    assert study.best_params == run.winner["sweep"]["parameters"]
    assert [t.state for t in study.trials[1:3]] == [TrialState.COMPLETE, TrialState.PRUNED]
    assert list(study.trials[0].intermediate_values) == [1, 2, 3]
    with pytest.raises(InputError, match="no sweep"):
        open_run(invented("other", stages=["train"])).to_optuna()


def test_runs_compare(invented):
    runs = open_runs(invented("a"), invented("b", seed=1, stages=["sweep"]))
    assert runs.results["state"].to_dict() == {"a": "finished", "b": "searched"}
    assert runs.differences.to_dict("index") == {"seed": {"a": 0, "b": 1}}
    assert runs.evaluations.groupby("run").size().to_dict() == {"a": 145, "b": 24}
    assert len(open_runs(invented("here/a"), invented("there/a")).results) == 2


@pytest.mark.parametrize("content", [None, b"", b"name: [", b"\xff\x00", b"name: not-run-yet"])
def test_refuses_what_is_no_run(tmp_path, content):
    if content is not None:
        (tmp_path / "study.yaml").write_bytes(content)
    with pytest.raises(InputError, match=r"study\.yaml"):
        open_run(tmp_path)


def test_a_summary_needs_no_heavy_library(invented):
    code = (
        "import sys; from insulab.analysis.run import open_run; open_run(sys.argv[1]).summary();"
        "assert not {'torch', 'ray', 'matplotlib', 'optuna'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, str(invented())], check=True)


def test_a_comparison_gives_means_over_seeds(invented):
    run = open_run(invented(stages=["compare"]))
    assert run.state == "searched"
    assert list(run.comparison["balanced_accuracy"]) == pytest.approx([0.72, 0.78])
    assert list(run.comparison["balanced_accuracy_sd"]) == pytest.approx([0.02, 0.02])
    assert "72.0 (62.0-82.0)" in run.summary()
    assert "synthetic strings, by 5-fold cross-validation" in run.summary()
