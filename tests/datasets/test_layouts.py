"""Folders as teams and their tools lay them out."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from insulab.datasets.convert import convert
from insulab.datasets.loading import load_dataset, read_dataset
from insulab.datasets.settings import DataSettings
from insulab.store.files import open_folder

ROW = "0 0.5 0.5 0.5 0.5\n"
YOLO = {"images/a.jpg": 0, "images/b.jpg": 1, "labels/a.txt": ROW, "labels/b.txt": ROW}
NAMES = {"classes.txt": "broken"}


def shape(label="broken", left=10, **fields):
    points = [[left, 10], [left + 40, 60]]
    return {"label": label, "shape_type": "rectangle", "points": points, **fields}


def labelme(*labels, **fields):
    return {"shapes": [shape(label) for label in labels or ["broken"]], **fields}


def coco(*files, image=(), **fields):
    box = {"category_id": 1, "bbox": [40, 30, 80, 60], **fields}
    return {
        "images": [{"id": name, "file_name": name, **dict(image)} for name in files],
        "categories": [{"id": 1, "name": "broken"}],
        "annotations": [{"image_id": name, **box} for name in files],
    }


def voc(label, more=""):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>90</xmax><ymax>60</ymax></bndbox>"
    return f"<annotation><object><name>{label}</name>{box}{more}</object></annotation>"


def only_problem(found):
    (problem,) = found.problems
    return problem


@pytest.mark.parametrize(
    "files",
    [
        YOLO | NAMES | {"autosplit_train.txt": "./images/a.jpg", "autosplit_val.txt": "b.jpg"},
        YOLO | NAMES | {"train_list.txt": "images/a.jpg labels/a.txt", "val_list.txt": "b"},
        {"a.jpg": 0, "b.jpg": 1, "a.json": labelme(), "b.json": labelme()}
        | {"train.txt": "a.jpg", "val.txt": "b.jpg"},
        {"a.jpg": 0, "b.jpg": 1, "all.json": coco("a.jpg", "b.jpg")}
        | {"train.txt": "a.jpg", "val.txt": "b.jpg"},
        {"broken/a 1.jpg": 0, "good/b.jpg": 1}
        | {"train.txt": "broken/a 1.jpg 1", "val.txt": "good/b.jpg 0"},
        {"train_data/broken/a.jpg": 0, "val_data/broken/a.jpg": 1},
        {"train_images/a.jpg": 0, "val_images/a.jpg": 1}
        | {"train_labels/a.txt": ROW, "val_labels/a.txt": ROW, **NAMES},
        {"images/x/a.jpg": 0, "images/y/b.jpg": 1, "labels/x/a.txt": ROW, "labels/y/b.txt": ROW}
        | {"data.yaml": "train: C:\\set\\images\\x\nval: /home/set/images/y\nnames: [broken]"},
    ],
)
def test_given_splits_are_found(surveyed, files):
    found = surveyed(files)
    assert [photo.split for photo in found.photos] == ["train", "val"]
    assert not found.problems


@pytest.mark.parametrize(
    "files",
    [
        {"f1/labels/a.txt": ROW, "f2/labels/b.txt": ROW, "f2/images/a.jpg": 0, "f2/images/b.jpg": 1}
        | NAMES,
        {"f1/all.json": coco("a.jpg", "b.jpg"), "f1/b.jpg": 0, "f2/a.jpg": 1},
    ],
)
def test_a_missing_photo_is_not_replaced_from_another_flight(surveyed, files):
    found = surveyed(files)
    assert [photo.name[-5:] for photo in found.photos] == ["b.jpg"]
    assert any(problem.fatal and problem.file.startswith("f1/") for problem in found.problems)


def test_a_namesake_of_another_type_is_reported(surveyed):
    found = surveyed({"all.json": coco("a.jpg"), "masks/a.png": 0})
    assert only_problem(found).detail == "masks/a.png for a.jpg"


def test_label_files_in_a_folder_for_each_class_are_joined(surveyed):
    labels = {f"labels/{name}/a.xml": voc(name) for name in ("defect", "insulator")}
    found = surveyed({"images/a.jpg": 0, **labels})
    assert [region.label for region in found.photos[0].regions] == ["defect", "insulator"]
    assert not found.problems
    versions = {"labels/v1/a.xml": voc("defect"), "labels/v2/a.xml": voc("broken")}
    assert "labelled twice" in only_problem(surveyed({"images/a.jpg": 0, **versions})).cause


def test_numbered_folders_are_not_the_classes(surveyed):
    found = surveyed({"tower1/broken/a.jpg": 0, "tower2/burnt/a.jpg": 1})
    assert [photo.label for photo in found.photos] == ["broken", "burnt"]
    assert not found.problems


def test_two_levels_that_could_be_the_classes_are_both_named(surveyed):
    problem = only_problem(surveyed({"north/broken/a.jpg": 0, "south/burnt/a.jpg": 1}))
    assert problem.file == "north, south"
    assert "broken, burnt" in problem.cause


def test_class_folders_at_two_depths_are_refused(surveyed):
    problem = only_problem(surveyed({"good/a.jpg": 0, "broken/a.jpg": 1, "may/good/a.jpg": 2}))
    assert (problem.fatal, problem.detail) == (True, "may or good")


def test_labels_in_an_unknown_format_are_named(surveyed):
    found = surveyed({"images/a.jpg": 0, "annotations.xml": "<annotations><image/></annotations>"})
    assert [problem.file for problem in found.problems if problem.fatal] == ["annotations.xml"]


@pytest.mark.parametrize(
    "labels",
    [
        {"all.json": coco("a.jpg", attributes={"cracked": True, "occluded": True, "old": False})},
        {
            "a.xml": voc(
                "insulator",
                "<attributes><attribute><name>cracked</name><value>True</value></attribute>"
                "</attributes>",
            )
        },
        {
            "a.jpg.json": {
                "size": {"width": 160, "height": 120},
                "objects": [
                    {
                        "classTitle": "insulator",
                        "tags": [{"name": "cracked"}],
                        "points": {"exterior": [[1, 1], [50, 50]]},
                    }
                ],
            }
        },
    ],
)
def test_attributes_are_not_dropped_silently(surveyed, labels):
    assert only_problem(surveyed({"a.jpg": 0, **labels})).detail == "cracked"


def test_xml_in_a_chinese_code_page_gets_a_remedy(surveyed):
    text = '<?xml version="1.0" encoding="GB2312"?>' + voc("绝缘子")
    found = surveyed({"a.jpg": 0, "a.xml": text.encode("gbk")})
    assert "Save it as UTF-8" in only_problem(found).cause


@pytest.mark.parametrize(("group_id", "objects"), [("", 2), (0, 1)])
def test_parts_of_an_object_need_a_group_id_but_not_one_spelling(surveyed, group_id, objects):
    shapes = [shape("broken", group_id=group_id), shape("Broken ", 90, group_id=group_id)]
    assert len(surveyed({"a.jpg": 0, "a.json": {"shapes": shapes}}).photos[0].regions) == objects


def test_spellings_of_a_group_are_one_and_a_missing_group_is_reported(surveyed):
    labels = {"a.json": labelme(group="Tower 1"), "b.json": labelme(group="tower1 ")}
    found = surveyed({"a.jpg": 0, "b.jpg": 1, "c.jpg": 2, "c.json": labelme(), **labels})
    assert [photo.group for photo in found.photos] == ["Tower 1", "Tower 1", "c.jpg"]
    assert only_problem(found).file == "c.jpg"


def test_a_missing_number_in_parquet_is_no_group(surveyed, picture):
    pictures = [io.BytesIO(), io.BytesIO()]
    for seed, buffer in enumerate(pictures):
        picture(seed).save(buffer, "PNG")
    columns = {"image": [buffer.getvalue() for buffer in pictures], "label": ["a", "b"]}
    pq.write_table(pa.table(columns | {"group": [float("nan")] * 2}), file := io.BytesIO())
    assert len({photo.group for photo in surveyed({"a.parquet": file.getvalue()}).photos}) == 2


def test_a_class_that_no_training_string_has_is_noted(data_folder):
    files = {"train/a.json": labelme("insulator", "broken", "flashover")}
    files |= {f"{split}/a.json": labelme("insulator", "flashover") for split in ("val", "test")}
    files |= {"train/a.jpg": 0, "val/a.jpg": 1, "test/a.jpg": 2}
    notes = load_dataset(DataSettings(path=data_folder(files)), 0).notes
    assert "No string in the train split has the class flashover." in notes


def test_yolo_keeps_the_objects_of_a_photo_that_has_a_class(data_folder, tmp_path):
    path = data_folder({"a.jpg": 0, "all.json": coco("a.jpg", image={"photo_class": "bad"})})
    (note,) = convert(read_dataset(DataSettings(path=path)), open_folder(tmp_path), "yolo")
    assert "class of a whole photo" in note
    (photo,) = read_dataset(DataSettings(path=str(tmp_path))).photos
    assert [region.label for region in photo.regions] == ["broken"]
