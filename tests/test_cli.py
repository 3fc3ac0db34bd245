"""Wrong input gets one message and exit status 2, before Ray is so much as imported."""

import json
import shutil
import subprocess
import sys

import pytest


@pytest.fixture
def refusal(without_ray, tmp_path):
    def run(*arguments):
        done = without_ray(*arguments)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        assert done.stderr.startswith("Error: ")
        assert done.stderr.count("\n") == 1
        assert not (tmp_path / "runs").exists()
        return done.stderr

    return run


def test_a_misspelt_key(refusal):
    assert "Did you mean sweep.trials?" in refusal("run", "demo", "sweep.trails=3")


def test_an_unknown_preset(refusal):
    assert "mgfnet-laptop" in refusal("run", "mgfnet-labtop")


def test_detectors_as_variants_of_a_classifier(refusal):
    assert "the study is for mgfnet" in refusal("compare", "demo", "compare.variants=detectors")


def test_a_missing_folder(refusal, tmp_path):
    assert str(tmp_path / "nowhere") in refusal("run", "demo", "data.path=nowhere")


def test_class_folders_with_one_class(refusal, tiny_study, tmp_path):
    shutil.copytree(tiny_study.parent / "photos" / "images", tmp_path / "set" / "normal")
    assert "only one class, normal" in refusal("run", "demo", "data.path=set")


def test_outlined_strings_with_one_class(refusal, tiny_study, tmp_path):
    photos = shutil.copytree(tiny_study.parent / "photos", tmp_path / "set")
    labels = json.loads((photos / "annotations.json").read_text())
    [string] = (c["id"] for c in labels["categories"] if c["name"] == "insulator")
    labels["annotations"] = [a for a in labels["annotations"] if a["category_id"] == string]
    (photos / "annotations.json").write_text(json.dumps(labels))
    assert "only one class, normal" in refusal("run", "demo", "data.path=set")


def test_a_run_among_its_own_data(refusal):
    assert "among its own data" in refusal("run", "demo", "data.path=.")


def test_a_folder_that_is_no_bundle(refusal):
    assert "holds no bundle.json" in refusal("evaluate", ".", ".")


def test_an_inspection_without_a_model(refusal):
    assert "Give --detector, --classifier" in refusal("inspect", ".", "--out", "runs")


def test_help_and_opening_a_run_need_neither_torch_nor_ray():
    script = (
        "import sys, insulab.cli, insulab.study, insulab.analysis.run;"
        "print({'torch', 'ray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_misspelt_backbone_among_the_sweeps_choices(refusal, tiny_study):
    choices = "sweep.space.model.backbone={choices: [resnt34]}"
    assert "Did you mean 'resnet34'" in refusal("run", tiny_study, choices)
