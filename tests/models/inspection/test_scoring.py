import json

import pytest
from typer.testing import CliRunner

import insulab
from insulab.cli import app

STRING, DEFECT = [40, 80, 240, 40], [152, 92, 16, 16]


@pytest.fixture
def labelled(flight, paint):
    """The detector alone is wrong about b and c, and misses the string that d is said to have."""
    folder = flight(a=paint({0.5: "red"}), b=paint({0.5: "blue"}), c=paint({0.5: "dim"}))
    flight(d=0 * paint())
    objects = [(n, 5, STRING) for n in range(1, 5)] + [(n, 6, DEFECT) for n in (1, 2)]
    labels = {
        "images": [{"id": n, "file_name": f"{name}.png"} for n, name in enumerate("abcd", 1)],
        "categories": [{"id": 5, "name": "insulator"}, {"id": 6, "name": "broken"}],
        "annotations": [{"image_id": n, "category_id": c, "bbox": box} for n, c, box in objects],
    }
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


@pytest.fixture
def results(labelled, tmp_path):
    """results(change): a results file with every labelled object."""

    def write(change=lambda row: row):
        rows = json.loads((labelled / "labels.json").read_text())["annotations"]
        changed = [change(row | {"score": 0.9}) for row in rows]
        (tmp_path / "results.json").write_text(json.dumps([row for row in changed if row]))
        return tmp_path / "results.json"

    return write


def evaluate(*arguments, as_json=True):
    words = ["evaluate", *map(str, arguments), *["--json"] * as_json]
    output = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    return json.loads(output) if as_json else output


def test_two_stages_are_scored_beside_the_detector_alone(models, labelled):
    arguments = (models["detector"], labelled, "--classifier", models["classifier"])
    scores = evaluate(*arguments)
    assert (scores["two_stage"]["accuracy"], scores["detector_alone"]["accuracy"]) == (0.75, 0.25)
    assert scores["two_stage"]["recall"] == {"normal": 0.5, "broken": 1}
    assert scores["two_stage"]["missed"] == 1
    assert scores["string_ap50"] == pytest.approx(0.75, abs=0.01)
    assert "Detector alone\n  accuracy                25.0%" in evaluate(*arguments, as_json=False)


def test_a_detector_is_scored_on_the_photos_that_it_has_not_seen(detector_bundle, scenes):
    scores = evaluate(detector_bundle, scenes.root)
    assert scores["left_out"] == len(scenes.only(["train"]).photos)
    assert all(0 <= scores[name] <= 1 for name in ("ap50", "rotated_ap50", "mask_ap50"))
    assert scores["photos_per_second"] > 0


def test_a_detector_is_not_scored_on_photos_without_boxes(models, flight, paint):
    folder = flight(**{"normal/a.png": paint(), "broken/b.png": paint({0.5: "red"})})
    with pytest.raises(insulab.InputError, match="has a class for each photo"):
        insulab.load_model(models["detector"]).evaluate(folder)


def test_a_results_file_is_scored(results, labelled, models):
    scores = evaluate(results(), labelled)
    assert (scores["ap50"], scores["rotated_ap50"], scores["mask_ap50"]) == (1, 1, None)
    by_stem = results(lambda row: row | {"image_id": " abcd"[row["image_id"]]})
    assert evaluate(by_stem, labelled)["ap50"] == 1
    only_strings = results(lambda row: row["category_id"] == 5 and row)
    scores = evaluate(only_strings, labelled, "--classifier", models["classifier"])
    assert (scores["ap50"], scores["accuracy"], scores["detector_alone"]) == (0.5, 0.75, None)
    assert scores["two_stage"]["not_assessed"] == 1


def test_a_numbered_photo_is_known_by_its_number(inspect, flight, paint, table, tmp_path):
    boxes = tmp_path / "yolo.json"
    boxes.write_text(
        json.dumps([{"image_id": 986.0, "category_id": 0, "bbox": STRING, "score": 1}])
    )
    inspect(flight(**{"000986": paint(), "000987": paint()}), detector=None, boxes=boxes)
    assert [row["status"] for row in table()] == ["normal", "no insulator found"]


def test_a_class_that_the_classifier_lacks_is_no_defect(inspect, labelled):
    labels = labelled / "labels.json"
    labels.write_text(labels.read_text().replace("broken", "bird"))
    assert inspect(labelled, detector=None, boxes=labels)["defects"] == {"broken": 2}


def test_outside_boxes_stand_in_for_the_detector(inspect, results, labelled, table, tmp_path):
    boxes = results(lambda row: row | {"score": 0.1 if row["image_id"] == 4 else 0.9})
    ids = (labelled / "labels.json").rename(tmp_path / "ids.json")
    with pytest.raises(insulab.InputError, match="with --ids"):
        inspect(labelled, detector=None, boxes=boxes)
    inspect(labelled, detector=None, boxes=boxes, ids=ids)
    statuses = [row["status"] for row in table()]
    assert statuses == ["defective", "defective", "normal", "no insulator found"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"category_id": 0}, "has category 0"),
        ({"image_id": 99}, "no result is for one of these photos"),
        ({"bbox": [1, 2, 3]}, "bbox is not"),
        ({"score": "high"}, "score: Input should be"),
    ],
)
def test_wrong_results_are_refused(results, labelled, change, message):
    with pytest.raises(insulab.InputError, match=message):
        evaluate(results(lambda row: row | change), labelled)
