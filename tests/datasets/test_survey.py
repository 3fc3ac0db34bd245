"""Label files as people save them, and as they break."""

import json
import os
import unicodedata
from pathlib import Path

import pytest

from insulab.datasets import limits, probing
from insulab.datasets.settings import DataSettings
from insulab.datasets.survey import survey

ROW = "0 0.5 0.5 0.5 0.5\n"
YOLO = {"classes.txt": "broken\n", "images/a.jpg": 0, "labels/a.txt": ROW}


def labelme(points=((40, 30), (120, 90)), label="broken", **fields):
    return {"shapes": [{"label": label, "shape_type": "rectangle", "points": points}], **fields}


def coco(file_name, **image):
    return {
        "images": [{"id": 1, "file_name": file_name, **image}],
        "categories": [{"id": 1, "name": "broken"}],
        "annotations": [{"image_id": "1", "category_id": 1, "bbox": [40, 30, 80, 60]}],
    }


def errors(found):
    return {problem.file: problem.cause for problem in found.problems if problem.fatal}


@pytest.mark.parametrize(
    "files",
    [
        YOLO
        | {"classes.txt": "\ufeffbroken\r\n", "labels/a.txt": f"\ufeff\r\n{ROW[:-1]} \r\n\r\n"},
        YOLO | {".DS_Store": b"\0", "images/._a.jpg": b"\0", "__MACOSX/labels/a.txt": b"\0"},
        YOLO | {"labels/README.txt": "Drawn in May.", "images/Thumbs.db": b"\0"},
        {"classes.txt": "broken", "IMAGES/Опора 1.JPG": 0, "Labels/опора 1.TXT": ROW},
        {unicodedata.normalize("NFD", "é.v2.jpg"): 0, "é.v2.json": labelme()},
        {"a.jpg": 0, "a.json": "\ufeff" + json.dumps(labelme(((120, 90), (40, 30))))},
        {"pics/a.jpg": 0, "work/1.json": labelme(imagePath="..\\pics\\a.jpg")},
        {"renamed.jpg": 0, "renamed.json": labelme(imagePath="old.jpg")},
        {"绝缘子/a.jpg": 0, "l.json": coco("D:\\survey\\绝缘子\\A.JPG", width=0, height=0)},
    ],
)
def test_untidy_files_read_like_clean_ones(surveyed, files):
    found = surveyed(files)
    assert found.problems == []
    [photo] = found.photos
    assert [(r.label, r.bounds) for r in photo.regions] == [("broken", (40, 30, 120, 90))]


def test_an_empty_label_file_is_a_negative_and_a_missing_one_is_reported(surveyed):
    found = surveyed(YOLO | {"images/b.jpg": 1, "labels/b.txt": "", "images/c.jpg": 2})
    assert [len(photo.regions) for photo in found.photos] == [1, 0]
    assert [(p.file, p.fatal) for p in found.problems] == [("images/c.jpg", False)]


def test_an_empty_json_file_is_a_negative_too_with_a_warning(surveyed):
    found = surveyed({"a.jpg": 0, "a.json": labelme(), "b.jpg": 1, "b.json": ""})
    assert [len(photo.regions) for photo in found.photos] == [1, 0]
    assert [(p.file, p.fatal) for p in found.problems] == [("b.json", False)]


def test_a_box_a_little_outside_is_cut_and_one_far_outside_is_an_error(surveyed):
    near, far = labelme(((-3, 30), (165, 90))), labelme(((300, 30), (400, 90)))
    found = surveyed({"a.jpg": 0, "a.json": near, "b.jpg": 1, "b.json": far})
    assert found.photos[0].regions[0].bounds == (0, 30, 160, 90)
    assert [(p.file, p.fatal) for p in found.problems] == [("b.json", True)]


def test_labels_follow_a_resized_photo_but_not_a_cropped_one(surveyed):
    resized = surveyed({"a.jpg": 0, "l.json": coco("a.jpg", width=320, height=240)})
    assert resized.photos[0].regions[0].bounds == (20, 15, 60, 45)
    assert "resized" in resized.problems[0].cause
    cropped = surveyed({"a.jpg": 0, "l.json": coco("a.jpg", width=320, height=120)})
    assert "another shape" in errors(cropped)["l.json"]


def test_namesakes_from_another_flight_are_never_taken(surveyed):
    files = {"one/DJI_2.jpg": 0, "two/DJI_1.jpg": 1}
    assert (
        "not in the data set"
        in errors(surveyed(files | {"one/DJI_1.json": labelme()})).popitem()[1]
    )
    assert (
        "not in the data set"
        in errors(surveyed(files | {"l.json": coco("one/DJI_1.jpg")}))["l.json"]
    )
    both = files | {"one/DJI_1.jpg": 2, "l.json": coco("DJI_1.jpg")}
    assert "one/DJI_1.jpg or two/DJI_1.jpg" in errors(surveyed(both))["l.json"]


def test_one_pass_finds_every_problem(data_folder):
    rows = {"b": "0 0.5 0.5", "c": "3 .5 .5 .1 .1", "d": "0 80 60 9 9", "e": "0 nan .5 .1 .1"}
    files = YOLO | {"labels/gone.txt": ROW, "images/f.jpg": "text", "labels/f.txt": ROW}
    for seed, (name, row) in enumerate(rows.items(), start=1):
        files |= {f"images/{name}.jpg": seed, f"labels/{name}.txt": row}
    root = Path(data_folder(files))
    (root / "images/a.jpg").write_bytes((root / "images/a.jpg").read_bytes()[:2000])
    found = errors(survey(DataSettings(path=str(root))))
    expected = {
        "images/a.jpg": "damaged",
        "labels/b.txt": "a row must be",
        "labels/c.txt": "class 3 has no name",
        "labels/d.txt": "from 0 to 1",
        "labels/e.txt": "missing, infinite",
        "images/f.jpg": "not a JPEG",
        "labels/gone.txt": "not in the data set",
    }
    assert found.keys() == expected.keys()
    assert all(cause in found[file] for file, cause in expected.items())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"shapes": [{"label": "x", "poi', "not valid JSON"),
        ("a.json", '{"shapes": [{"label": "x"}]}', "points: Field required"),
        ("a.json", '{"shapes": [], "by": "é"}'.encode("latin-1"), "Save it as UTF-8"),
        ("a.json", '{"shapes": ' + "[" * 300 + "]" * 300 + "}", "nested deeper than 200"),
        ("a.xml", "<annotation>" + "<a>" * 300, "nested deeper than 200"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "not expanded"),
        ("a.xml", "<annotation><object><bndbox/></object></annotation>", "<xmin> is missing"),
        ("a.txt", ROW.encode("utf-16"), "Save it as UTF-8"),
        ("a.txt", "broken: left of the middle", "not in a known label format"),
        ("instances_train.json", "", "not valid JSON"),
        ("train.parquet", "PAR1 and no more", "not valid Parquet"),
    ],
)
def test_a_broken_label_file_is_named_with_its_cause(surveyed, name, content, cause):
    assert cause in errors(surveyed({"a.jpg": 0, name: content}))[name]


def test_a_label_file_cannot_lead_outside_its_data_set(data_folder):
    root = Path(data_folder({"outside.jpg": 0, "set/a.jpg": 1}))
    for path in ("../outside.jpg", str(root / "outside.jpg")):
        (root / "set/l.json").write_text(json.dumps(coco(path)))
        found = survey(DataSettings(path=str(root / "set")))
        assert not found.photos
        assert "not in the data set" in errors(found)["l.json"]


def test_files_past_the_limits_are_refused(data_folder):
    root = Path(data_folder(YOLO | {"images/b.jpg": 1, "labels/b.txt": ROW}))
    os.truncate(root / "labels/a.txt", limits.LABEL_BYTES + 1)
    os.truncate(root / "images/b.jpg", limits.PHOTO_BYTES + 1)
    found = errors(survey(DataSettings(path=str(root))))
    assert "larger than 256 MiB" in found["labels/a.txt"]
    assert "larger than 1,024 MiB" in found["images/b.jpg"]


def test_a_second_pass_decodes_only_around_what_changed(data_folder, picture, monkeypatch):
    settings = DataSettings(path=data_folder({f"c{i % 2}/{i}.png": i for i in range(40)}))
    first = survey(settings)
    decoded, decode = [], probing.decode
    monkeypatch.setattr(probing, "decode", lambda data: decoded.append(1) or decode(data))
    assert [p.signature for p in survey(settings).photos] == [p.signature for p in first.photos]
    assert not decoded
    picture(99).save(f"{settings.path}/c0/0.png")
    assert survey(settings).photos[0].digest != first.photos[0].digest
    assert 0 < len(decoded) < 10
