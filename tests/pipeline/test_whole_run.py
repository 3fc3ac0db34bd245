"""One real run from the command line, and all that must be true of it."""

import json
import shutil
import time
from ipaddress import ip_address

import pandas as pd
import psutil
import pytest
import yaml
from run_fixtures import JUDGED
from safetensors.torch import load
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import insulab
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.pipeline.ledger import Ledger
from insulab.store import s3_client
from insulab.store.files import open_folder
from insulab.study import load_study


def test_both_searches_and_the_training_are_in_a_record_that_pandas_reads(finished_run):
    rows = pd.read_parquet(finished_run / "results" / "evaluations")
    sweep, evolve = (rows[rows["stage"] == stage] for stage in ("sweep", "evolve"))
    assert sorted(sweep["number"]) == [0, 1, 2]
    assert set(evolve["generation"]) == {0, 1}
    assert (evolve["role"] == "random").sum() == (evolve["role"] != "random").sum()
    assert (rows["stage"] == "train").sum() == 1
    assert (rows["stage"] == "verdict").sum() == 4
    assert rows["key"].is_unique
    assert rows["error"].isna().all()


def test_the_first_trial_is_the_papers(finished_run):
    first = insulab.open_run(finished_run).rows("sweep").iloc[0]
    assert (first["model.k"], first["model.alpha"], first["model.beta"]) == (1.3, 0.8, 0.2)
    assert (first["role"], first["status"]) == ("default", "complete")


def test_the_bundle_has_the_winner_that_the_verdict_named_and_the_best_epoch(finished_run):
    run, model = insulab.open_run(finished_run), insulab.load_model(finished_run / "model")
    winner = run.winner["verdict"]["parameters"]
    assert {key: getattr(model.settings, key.split(".")[1]) for key in winner} == winner
    epochs = run.epochs[run.epochs["stage"] == "train"].set_index("epoch")["value"]
    assert epochs[model.bundle.description["provenance"]["epoch"]] == epochs.max()


def test_the_winning_trials_weights_reproduce_its_score(finished_run, tiny_recipe, tiny_data):
    run = insulab.open_run(finished_run)
    winner, weights = run.winner["sweep"], run.folder.read(run.stages["sweep"]["weights"])
    task = make_task(tiny_recipe.varied(winner["parameters"]).model, tiny_data)
    trainer = Trainer(task, initial_model(task, 0, load(weights)), tiny_recipe.train, 0)
    with trainer.hardware.autocast():
        assert task.score(trainer.predict("val"))[task.metric] == winner["value"]


def test_tensorboard_reads_the_final_training(finished_run):
    [folder] = (finished_run / "tensorboard").iterdir()
    logged = EventAccumulator(str(folder)).Reload().Scalars("train/loss")
    epochs = insulab.open_run(finished_run).epochs.query("stage == 'train'")
    assert [event.value for event in logged] == pytest.approx(list(epochs["loss"]))


def test_two_workers_score_each_string_once(finished_run):
    run = insulab.open_run(finished_run)
    for split in ("val", "test"):
        labels = run.predictions.loc[run.predictions["split"] == split, "label"]
        assert labels.value_counts().to_dict() == run.data["items"][split]


def test_the_bundle_reproduces_the_test_score_without_ray(watched_run, tiny_study, without_ray):
    done = without_ray(
        "evaluate", watched_run.folder / "model", tiny_study.parent / "photos", "--json"
    )
    assert done.returncode == 0, done.stderr
    scores, reported = json.loads(done.stdout), watched_run.result["test"]
    assert {name: scores[name] for name in reported} == reported
    photos = insulab.open_run(watched_run.folder).data["photos"]
    assert scores["left_out"] == photos["train"] + photos["val"]


def test_nothing_leaves_loopback_and_nothing_is_left_behind(watched_run):
    assert not watched_run.refused.exists(), watched_run.refused.read_text()
    addresses = [ip_address(address) for address in watched_run.addresses]
    assert addresses
    assert all((getattr(a, "ipv4_mapped", None) or a).is_loopback for a in addresses), addresses
    assert not list(watched_run.home.rglob("*ray*"))
    _, alive = psutil.wait_procs(watched_run.processes, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_rays_output_goes_to_the_named_log(watched_run):
    assert "logs/ray.log" in watched_run.err
    assert "pid=" not in watched_run.err
    assert "pid=" in (watched_run.folder / "logs" / "ray.log").read_text()


def test_the_report_calls_the_data_synthetic(finished_run):
    assert "synthetic" in (finished_run / "report.html").read_text()


@pytest.fixture
def again(finished_run, tiny_study, tmp_path):
    """Runs the study on a copy of its finished run. None of these gets as far as starting Ray."""
    shutil.copytree(finished_run, tmp_path / "tiny")
    return lambda *overrides: insulab.run(tiny_study, [f"storage={tmp_path}", JUDGED, *overrides])


def test_a_finished_run_has_nothing_left_to_do_even_when_moved(again, finished_run):
    before = insulab.open_run(finished_run)
    after = again("resources.workers=1")
    assert after.stages == before.stages
    assert len(after.evaluations) == len(before.evaluations)


@pytest.mark.parametrize(
    ("override", "message"),
    [("model.k=2", r"model.k was 1.3, and is now 2.0"), ("sweep.trials=2", "sweep.trials was 3")],
)
def test_another_study_under_the_same_name_is_refused(again, override, message):
    with pytest.raises(insulab.InputError, match=message):
        again(override)


def test_other_data_under_the_same_name_is_refused(again, tiny_study, tmp_path):
    photos = shutil.copytree(tiny_study.parent / "photos", tmp_path / "photos")
    labels = json.loads((photos / "annotations.json").read_text())
    labels["annotations"].pop()
    (photos / "annotations.json").write_text(json.dumps(labels))
    with pytest.raises(insulab.InputError, match="photos relabelled"):
        again(f"data.path={photos}")


def test_neither_a_limit_nor_a_verdict_can_be_added_later(again, tmp_path):
    with pytest.raises(insulab.InputError, match=r"sweep\.minutes was None, and is now 5"):
        again("sweep.minutes=5")
    stored = yaml.safe_load((tmp_path / "tiny" / "study.yaml").read_text())
    stored["verdict"]["seeds"] = 0
    (tmp_path / "tiny" / "study.yaml").write_text(yaml.safe_dump(stored))
    with pytest.raises(insulab.InputError, match=r"verdict\.seeds was 0, and is now 2"):
        again()


@pytest.mark.parametrize(
    ("override", "message"),
    [("sweep.start_from=nowhere", "is not a run"), ("sweep.folds=30", "folds=30 is too many")],
)
def test_a_sweep_that_cannot_be_is_refused_before_its_run_begins(
    again, tmp_path, override, message
):
    with pytest.raises(insulab.InputError, match=message):
        again("name=new", override)
    assert not (tmp_path / "new" / "study.yaml").exists()


def test_a_run_keeps_the_defaults_that_it_began_with(again, tmp_path):
    stored = yaml.safe_load((tmp_path / "tiny" / "study.yaml").read_text())
    stored["train"]["momentum"] = 0.5  # as if that had been the default then
    (tmp_path / "tiny" / "study.yaml").write_text(yaml.safe_dump(stored))
    assert again().study["train"]["momentum"] == 0.5


def test_an_interrupted_extension_leaves_the_winners_standing(finished_run, tiny_study, tmp_path):
    shutil.copytree(finished_run, tmp_path / "tiny")
    study, before = (
        load_study(tiny_study, [f"storage={tmp_path}", JUDGED, "sweep.trials=9"]),
        insulab.open_run(finished_run),
    )
    settings = before.study["fingerprints"]["settings"]
    with (
        pytest.raises(KeyboardInterrupt),
        Ledger(study, study.folder, settings).sitting("sweep", 1),
    ):
        raise KeyboardInterrupt
    ledger = Ledger(study, study.folder, settings)
    assert {stage: ledger.winner(stage) for stage in before.stages} == before.winner
    assert [ledger.is_done(stage) for stage in before.stages] == [False, True, True, True]


def test_a_smaller_budget_is_no_obstacle_to_another_stage(finished_run, tiny_study, tmp_path):
    shutil.copytree(finished_run, tmp_path / "tiny")
    run = insulab.run(
        tiny_study, [f"storage={tmp_path}", JUDGED, "sweep.trials=1"], stages=["train"]
    )
    assert run.study["sweep"]["trials"] == 3


def test_a_driver_that_lost_its_lease_leaves_the_run_alone(again, tmp_path, monkeypatch):
    run = tmp_path / "tiny"

    def taken_over_in_mid_stage(study, folder, dataset, fingerprints, *_):
        with Ledger(study, folder, fingerprints["settings"]).sitting("sweep", 1):
            (run / "lease.json").write_text("null")
            (run / "stages" / "sweep.json").write_text("the new driver's")
            time.sleep(60)

    monkeypatch.setattr("insulab.store.lease.RENEW_SECONDS", 0.1)
    monkeypatch.setattr("insulab.pipeline.driver._work", taken_over_in_mid_stage)
    with pytest.raises(insulab.InsulabError, match="lost its lease"):
        again()
    assert (run / "stages" / "sweep.json").read_text() == "the new driver's"


def test_a_missing_manifest_is_named(again, tmp_path):
    (tmp_path / "tiny" / "manifest.parquet").unlink()
    with pytest.raises(insulab.InputError, match=r"manifest\.parquet is missing or damaged"):
        again()


def test_a_finished_run_opens_from_s3_in_twenty_requests(finished_run, s3_bucket, monkeypatch):
    source, run = open_folder(finished_run), open_folder(s3_bucket)
    for entry in source.list():
        run.write(entry.name, source.read(entry.name))
    sent, request = [], s3_client.request
    monkeypatch.setattr(s3_client, "request", lambda *call: sent.append(call) or request(*call))
    opened = insulab.open_run(s3_bucket)
    assert all(map(len, (opened.evaluations, opened.epochs, opened.predictions)))
    assert 0 < len(sent) <= 20
