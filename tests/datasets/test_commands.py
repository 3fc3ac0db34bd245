import json
from pathlib import Path

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from insulab.commands.data import app
from insulab.errors import InputError

LEAKING = {
    "classes.txt": "insulator\ncrack\n",
    "train/a.png": Image.new("RGB", (400, 300)),
    "train/a.txt": "0 .5 .5 .5 .5\n1 .5 .5 .1 .1\n",
    "val/b.png": Image.new("RGB", (400, 300)),
    "val/b.txt": "",
    "val/c.png": 1,
}


def data(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_check_counts_finds_the_leak_and_draws_the_labels(data_folder, tmp_path):
    root, sheet = Path(data_folder(LEAKING)), tmp_path / "sheet.jpg"
    result = data("check", root, "--json", "--sheet", sheet, "--map", "crack=broken")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["images"], found["leaking_groups"]) == (0, 3, 1)
    assert found["objects"] == {"broken": 1, "insulator": 1}
    assert [problem["file"] for problem in found["problems"]] == ["train/a.png", "val/c.png"]
    assert sum(path.is_file() for path in root.rglob("*")) == len(LEAKING)
    column = np.asarray(Image.open(sheet))[60:340, 140]  # down through the string's box alone
    assert np.ptp(np.flatnonzero(column[:, 0] > 150)) in range(149, 153)


def test_check_lists_errors_and_then_refuses(data_folder, tmp_path):
    path = data_folder(LEAKING | {"val/b.txt": "7 .5 .5 .1 .1"})
    result = data("check", path, "--sheet", tmp_path / "sheet.jpg")
    assert isinstance(result.exception, InputError)
    assert "error: class 7 has no name" in result.stdout
    assert "val/b.txt (line 1)" in result.stdout


def test_the_sheet_never_lands_in_the_data(data_folder):
    path = data_folder(LEAKING)
    assert "inside the data set" in str(data("check", path, "--sheet", f"{path}/s.jpg").exception)


def test_synth_then_convert_keeps_the_objects(data_folder, tmp_path):
    made, converted = data_folder({}), data_folder({})
    assert data("synth", made, "--photos", 3).exit_code == 0
    assert data("convert", made, converted, "--to", "labelme").exit_code == 0
    before, after = (
        json.loads(data("check", path, "--json", "--sheet", tmp_path / "s.jpg").stdout)
        for path in (made, converted)
    )
    assert (before["synthetic"], after["format"]) == (True, "labelme")
    assert after["objects"] == before["objects"] != {}


def test_check_says_when_sound_files_are_not_enough_to_train_on(data_folder, tmp_path):
    result = data("check", data_folder(LEAKING), "--sheet", tmp_path / "sheet.jpg")
    assert result.exit_code == 0
    assert "A run cannot train on this: " in result.stdout
