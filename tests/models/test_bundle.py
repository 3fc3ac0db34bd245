import json
import shutil

import cv2
import numpy as np
import pytest

import insulab
from insulab.datasets.photos import read_pixels
from insulab.datasets.strings import cut_strings


@pytest.fixture(scope="module")
def model(finished_run):
    return insulab.load_model(finished_run / "model", precision="float32")


def test_predict_gives_the_recorded_scores(model, finished_run, tiny_study):
    rows = insulab.open_run(finished_run).predictions
    rows = rows[rows["photo"] == rows["photo"].mode()[0]]
    photo, boxes = tiny_study.parent / "photos" / rows["photo"].iloc[0], list(rows["box"])
    recorded = rows[[f"scores.{name}" for name in model.classes]].to_numpy()
    for loaded, tolerance in ((model, 1e-3), (insulab.load_model(finished_run), 0.05)):
        scores = [list(verdict.scores.values()) for verdict in loaded.predict(photo, boxes)]
        assert scores == pytest.approx(recorded, abs=tolerance)
    assert [verdict.label for verdict in model.predict(photo, boxes)] == list(rows["predicted"])


def test_grad_cam_paints_the_straightened_string(model, tiny_data):
    photo = tiny_data.photos[0]
    box, pixels = cut_strings(photo, tiny_data.classes)[0].box, read_pixels(tiny_data, photo)
    pictures = [model.explain(pixels, box, defect) for defect in model.classes[1:3]]
    assert pictures[0].shape == (48, round(48 * box.w / box.h), 3)
    assert not np.array_equal(*pictures)
    assert model.explain(pixels, box, attention=False).shape == pictures[0].shape


def test_copies_of_training_photos_are_left_out_of_an_evaluation(model, tiny_data, tmp_path):
    for split, folder in (("train", "Breakage"), ("test", "good")):
        (tmp_path / folder).mkdir()
        for number, photo in enumerate(tiny_data.only([split]).photos[:3]):
            mirrored = read_pixels(tiny_data, photo)[:, ::-1, ::-1]
            cv2.imwrite(tmp_path / folder / f"{number}.png", mirrored)
    scores = model.evaluate(tmp_path)
    assert (scores["left_out"], scores["count"], scores["recall"]["breakage"]) == (3, 3, None)
    (tmp_path / "good").rename(tmp_path / "rusty")
    with pytest.raises(insulab.InputError, match="has the class rusty"):
        model.evaluate(tmp_path)


@pytest.mark.parametrize(
    "box", [(5, 5, 0, 4, 0), (99, 5, 4, 4, 0), (1, 2, 3, 4), (5, 5, 4, 4, np.nan)]
)
def test_a_bad_box_is_refused(model, box):
    with pytest.raises(insulab.InputError, match=r"(?i)box"):
        model.predict(np.zeros((20, 20, 3), np.uint8), [box])


def test_a_damaged_or_newer_bundle_is_refused(finished_run, tmp_path):
    bundle = shutil.copytree(finished_run / "model", tmp_path / "model")
    (bundle / "model.safetensors").write_bytes(b"half")
    with pytest.raises(insulab.InputError, match=r"model\.safetensors is missing, damaged"):
        insulab.load_model(bundle)
    (bundle / "bundle.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(insulab.InputError, match="Upgrade insulab"):
        insulab.load_model(bundle)


def test_a_close_call_in_bfloat16_is_judged_again_in_float32(model, finished_run, monkeypatch):
    photo = np.random.default_rng(0).integers(0, 256, (40, 120, 3), np.uint8)
    fast, [exact] = insulab.load_model(finished_run, precision="bfloat16"), model.predict(photo)
    monkeypatch.setattr("insulab.models.classifier.predictor._TOO_CLOSE", 0)
    assert fast.predict(photo) != [exact]
    monkeypatch.setattr("insulab.models.classifier.predictor._TOO_CLOSE", np.inf)
    assert fast.predict(photo) == [exact]
