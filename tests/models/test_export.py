import json
import shutil

import pytest
import torch
from typer.testing import CliRunner

import insulab
from insulab.cli import app
from insulab.datasets.photos import read_pixels
from insulab.models import export as exporting
from insulab.models.export import export


@pytest.fixture(scope="module")
def in_int8(classifier_bundle, scenes):
    words = ["export", str(classifier_bundle), "--int8", "--data", scenes.root, "--json"]
    printed = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    return insulab.load_model(classifier_bundle, "float32"), json.loads(printed)


def test_an_exported_detector_finds_the_same_objects(detector_bundle, scenes, tmp_path):
    model = insulab.load_model(detector_bundle, "float32")
    assert export(model, tmp_path)["difference"] < 1e-4
    assert str(insulab.__path__[0]).encode() not in (tmp_path / "model.onnx").read_bytes()
    pixels = read_pixels(scenes, scenes.photos[0])
    ours, theirs = (m.candidates(pixels, 0)[0] for m in (model, insulab.load_model(tmp_path)))
    assert theirs.score == pytest.approx(ours.score, rel=1e-4)
    assert theirs.region.box == pytest.approx(ours.region.box, abs=0.05)


def test_int8_is_close_and_its_cost_is_measured(in_int8, scenes):
    model, facts = in_int8
    exported = insulab.load_model(facts["bundle"])
    assert b"DequantizeLinear" in exported.bundle.graph()
    assert facts["scores"]["photos"] == 8
    assert facts["scores"]["onnx"].keys() == facts["scores"]["pytorch"].keys() >= {"accuracy"}
    pixels = read_pixels(scenes, scenes.photos[0])
    [ours], [theirs] = model.predict(pixels), exported.predict(pixels)
    assert theirs.scores != ours.scores
    assert theirs.scores == pytest.approx(ours.scores, abs=0.05)


def test_what_cannot_be_exported_is_refused(in_int8, tmp_path):
    model, facts = in_int8
    with pytest.raises(insulab.InputError, match="is not empty"):
        export(model, facts["bundle"])
    with pytest.raises(insulab.InputError, match="Add --data"):
        export(model, tmp_path, int8=True)
    with pytest.raises(insulab.InputError, match="already exported"):
        export(insulab.load_model(facts["bundle"]), tmp_path)


def test_a_graph_that_differs_from_pytorch_is_not_written(in_int8, tmp_path, monkeypatch):
    model, facts = in_int8
    graph = insulab.load_model(facts["bundle"]).bundle.graph()
    other = insulab.load_model(model.bundle.folder.local, "float32")
    with torch.no_grad():
        for parameter in other.network.parameters():
            parameter += 0.1
    monkeypatch.setattr(exporting, "_traced", lambda *_: graph)
    with pytest.raises(insulab.InsulabError, match="differs from PyTorch"):
        export(other, tmp_path)
    with pytest.raises(insulab.InsulabError, match="differs from PyTorch"):
        export(other, tmp_path)  # and not "is not empty"
    assert not (tmp_path / "bundle.json").exists()


def test_a_damaged_graph_is_refused(in_int8, tmp_path):
    bundle = shutil.copytree(in_int8[1]["bundle"], tmp_path / "copy")
    (bundle / "model.onnx").write_bytes(b"half")
    with pytest.raises(insulab.InputError, match=r"model\.onnx is missing, damaged"):
        insulab.load_model(bundle)


def test_weights_that_do_not_fit_their_description_are_refused(classifier_bundle, tmp_path):
    path = shutil.copytree(classifier_bundle, tmp_path / "copy") / "bundle.json"
    path.write_text(path.read_text().replace('"attention": true', '"attention": false'))
    with pytest.raises(insulab.InputError, match="do not fit the network"):
        insulab.load_model(path.parent)
