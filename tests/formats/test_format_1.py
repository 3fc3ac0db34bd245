"""What the first release wrote opens whole, and what a later one may write is refused."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml
from typer.testing import CliRunner

import insulab
from insulab.cli import app
from insulab.datasets.loading import load_dataset
from insulab.models.final import train_and_test
from insulab.search import individual
from insulab.store.tables import FORMAT_VERSION, TABLES
from insulab.study import load_study

each_model = pytest.mark.parametrize("name", ["classifier", "detector"])
each_bundle = pytest.mark.parametrize("bundle", ["model", "model-onnx"])
pytestmark = pytest.mark.usefixtures("format_1")


def then(name):
    """What the code that wrote the run read from it."""
    return json.loads(Path(f"{name}.json").read_text())


@each_model
def test_the_tables_and_winners_are_all_there(name):
    run = insulab.open_run(f"runs/{name}")
    assert run.state == "finished"
    assert run.evaluations["stage"].value_counts().to_dict() == then(name)["rows"]
    assert len(run.epochs) == then(name)["epochs"]
    assert len(run.predictions) == then(name)["predictions"]
    assert {winner["key"] for winner in run.winner.values()} <= set(run.evaluations["key"])
    assert run.winner["train"]["value"] == run.epochs.query("stage == 'train'")["value"].max()


def test_the_sweep_and_its_verdict_open():
    run = insulab.open_run("runs/classifier")
    assert list(run.winner) == ["sweep", "verdict", "evolve", "train"]
    assert run.verdict["reading"] == "no clear gain"
    assert "Verdict: no clear gain" in run.summary()
    assert run.to_optuna().best_value == run.winner["sweep"]["value"]


@each_model
def test_every_chromosome_decodes_and_the_winner_as_it_did(name):
    genes = individual(f"runs/{name}").state
    assert genes.keys() == then(name)["genes"].keys()
    for key, values in then(name)["genes"].items():
        assert genes[key].flatten()[:8].tolist() == pytest.approx(values, abs=1e-5)
    for key in insulab.open_run(f"runs/{name}").rows("evolve")["key"]:
        assert individual(f"runs/{name}#{key}").state.keys() == genes.keys()


@each_model
def test_the_same_command_finds_nothing_left_to_do_and_writes_the_report(name, monkeypatch):
    monkeypatch.setattr("insulab.cluster.session.ray_session", None)
    before, after = insulab.open_run(f"runs/{name}"), insulab.run(f"{name}.yaml")
    assert after.stages == before.stages
    report = Path("runs", name, "report.html").read_text()
    assert "synthetic" in report
    assert "data:image/svg+xml" in report
    assert "data:image/jpeg" in report  # the gallery


def test_training_goes_on_from_the_checkpoint():
    run, study = insulab.open_run("runs/classifier"), load_study("classifier.yaml")
    recipe = study.recipe.varied({**run.winner["verdict"]["parameters"], "train.epochs": 7})
    [checkpoint] = Path("runs/classifier/checkpoints").iterdir()
    dataset = load_dataset(study.data, study.seed)
    *before, new = next(train_and_test(recipe, dataset, {}, checkpoint.read_bytes())).history
    assert [e.loss for e in before] == list(run.epochs.query("stage == 'train'")["loss"])
    assert new.loss < before[0].loss


@each_bundle
def test_the_classifier_gives_its_recorded_predictions(bundle):
    model = insulab.load_model(f"runs/classifier/{bundle}", "float32")
    for photo, rows in insulab.open_run("runs/classifier").predictions.groupby("photo"):
        verdicts = model.predict(f"photos/{photo}", list(rows["box"]))
        recorded = rows[[f"scores.{name}" for name in model.classes]].to_numpy()
        assert [list(v.scores.values()) for v in verdicts] == pytest.approx(recorded, abs=2e-3)
        assert [verdict.label for verdict in verdicts] == list(rows["predicted"])


@each_bundle
def test_the_detector_finds_what_it_found(bundle):
    model = insulab.load_model(f"runs/detector/{bundle}", "float32")
    assert then("detector")["best"]
    for photo, (label, score, *bounds) in then("detector")["best"].items():
        best = model.predict(f"photos/images/{photo}")[0]
        assert (best.region.label, best.score) == (label, pytest.approx(score, abs=2e-3))
        assert best.region.bounds == pytest.approx(bounds, abs=0.5)


@each_model
def test_a_bundle_knows_the_photos_that_it_saw_and_gives_its_test_score(name):
    run = insulab.open_run(f"runs/{name}")
    scores, metric = insulab.load_model(f"runs/{name}").evaluate("photos"), run.test["metric"]
    assert scores["left_out"] == run.data["photos"]["train"] + run.data["photos"]["val"]
    assert scores[metric] == pytest.approx(run.test[metric], abs=2e-3)
    assert scores[metric] > 0


def refusal(*arguments):
    error = CliRunner().invoke(app, arguments).exception
    assert isinstance(error, insulab.InputError), error
    assert f"has format {FORMAT_VERSION + 1}," in str(error)
    assert str(error).endswith("Upgrade insulab.")
    return str(error)


@pytest.mark.parametrize(
    "command", ["status runs/classifier", "report runs/classifier", "run classifier.yaml"]
)
def test_a_newer_run_is_refused_and_left_as_it_is(command):
    path = Path("runs/classifier/study.yaml")
    study = yaml.safe_load(path.read_text())
    study["fingerprints"]["format"] = FORMAT_VERSION + 1
    path.write_text(text := yaml.safe_dump(study | {"new_section": {"key": 1}}))
    assert str(path) in refusal(*command.split())
    assert path.read_text() == text


@pytest.mark.parametrize("table", TABLES)
def test_a_newer_parquet_file_is_refused(table):
    [path] = Path("runs/classifier/results", table).iterdir()
    newer = {"insulab_format": str(FORMAT_VERSION + 1)}
    pq.write_table(pq.read_table(path).drop_columns("key").replace_schema_metadata(newer), path)
    assert str(path) in refusal("report", "runs/classifier")


@each_model
def test_a_newer_bundle_is_refused(name):
    Path("runs", name, "model/bundle.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    assert f"runs/{name}/model" in refusal("evaluate", f"runs/{name}", "photos")


def test_a_newer_inspection_is_not_resumed():
    Path("found").mkdir()
    Path("found/inspection.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    assert "found" in refusal("inspect", "photos", "--detector", "runs/detector", "--out", "found")
