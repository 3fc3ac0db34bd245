"""One scene in every format, and what is particular to each."""

import base64
import io
import json
import math
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as rle

from insulab.datasets.geometry import area, bounds_of, corners
from insulab.datasets.loading import read_dataset
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import RotatedBox
from insulab.datasets.settings import DataSettings
from insulab.errors import InputError

SIZE = np.array([160, 120])
seeded = settings(derandomize=True, deadline=None, max_examples=10, database=None)


def encoded(image, kind="PNG"):
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


def words(values):
    return " ".join(map(str, np.ravel(values).tolist()))


def coco(*annotations):
    return {
        "images": [{"id": 40, "file_name": "a.png", "width": 160, "height": 120}],
        "categories": [{"id": 0, "name": "unused"}, {"id": 7, "name": "broken"}],
        "annotations": [{"image_id": 40, "category_id": 7, **fields} for fields in annotations],
    }


def shape(kind, points, label="broken", **fields):
    return {"label": label, "shape_type": kind, "points": np.asarray(points).tolist(), **fields}


def labelme(*shapes, **fields):
    return {"shapes": list(shapes), "imagePath": "a.png", **fields}


def voc(tag, **values):
    inner = "".join(f"<{key}>{value}</{key}>" for key, value in values.items())
    return f"<annotation><object><name>broken</name><{tag}>{inner}</{tag}></object></annotation>"


def supervisely(kind, **fields):
    drawn = {"classTitle": "broken", "geometryType": kind, **fields}
    return {"ann/a.png.json": {"size": {"width": 160, "height": 120}, "objects": [drawn]}}


def yolo(values):
    return {"labels/a.txt": f"1 {words(values)}\n", "data.yaml": "names: [unused, broken]"}


def as_boxes(left, top, w, h):
    right, bottom = left + w, top + h
    exterior = [[left, top], [right - 1, bottom - 1]]
    return {
        "coco": {"labels.json": coco({"bbox": [left, top, w, h]})},
        "labelme": {"a.json": labelme(shape("rectangle", [[right, bottom], [left, top]]))},
        "voc": {"a.xml": voc("bndbox", xmin=left, ymin=top, xmax=right, ymax=bottom)},
        "yolo": yolo([[left + w / 2, top + h / 2], [w, h]] / SIZE),
        "dota": {"a.txt": f"{words([left, top, right, top, right, bottom, left, bottom])} broken"},
        "supervisely": supervisely("rectangle", points={"exterior": exterior}),
    }


def as_outlines(ring):
    named = {f"{axis}{i + 1}": p[j] for i, p in enumerate(ring) for j, axis in enumerate("xy")}
    return {
        "coco": {"labels.json": coco({"segmentation": [ring.ravel().tolist()]})},
        "labelme": {"a.json": labelme(shape("polygon", ring))},
        "voc": {"a.xml": voc("polygon", **named)},
        "yolo": yolo(ring / SIZE),
        "supervisely": supervisely("polygon", points={"exterior": ring.tolist()}),
    }


def as_rotated(box):
    cx, cy, w, h, angle = box
    cvat = {"bbox": [cx - w / 2, cy - h / 2, w, h], "attributes": {"rotation": -angle}}
    return as_outlines(corners(box)) | {
        "coco": {"labels.json": coco(cvat)},
        "labelme": {"a.json": labelme(shape("oriented_rectangle", corners(box)))},
        "voc": {"a.xml": voc("robndbox", cx=cx, cy=cy, w=w, h=h, angle=math.radians(180 - angle))},
        "dota": {"labelTxt/a.txt": f"gsd:0.1\n{words(corners(box))} broken 0\n"},
    }


def regions_in(surveyed, versions):
    for name, files in versions.items():
        found = surveyed({"a.png": 0, **files})
        assert (found.format, found.problems) == (name, [])
        [region] = found.photos[0].regions
        assert region.label == "broken"
        yield region


@seeded
@given(st.integers(0, 80), st.integers(0, 60), st.integers(2, 80), st.integers(2, 60))
def test_a_box_is_the_same_in_every_format(surveyed, left, top, w, h):
    for region in regions_in(surveyed, as_boxes(left, top, w, h)):
        assert region.bounds == pytest.approx((left, top, left + w, top + h), abs=0.01)
        assert region.box == pytest.approx((left + w / 2, top + h / 2, w, h, 0), abs=0.01)
        assert not region.outline


@seeded
@given(st.floats(50, 110), st.floats(10, 80), st.floats(4, 40), st.floats(-44, 44))
def test_a_rotated_box_is_the_same_in_every_format(surveyed, cx, w, h, angle):
    box = RotatedBox(cx, 60, w, h, angle)
    for region in regions_in(surveyed, as_rotated(box)):
        assert region.box == pytest.approx(box, abs=0.01)
        assert region.bounds == pytest.approx(bounds_of(corners(box)), abs=0.01)


@seeded
@given(st.lists(st.floats(5, 55), min_size=5, max_size=12))
def test_an_outline_is_the_same_in_every_format(surveyed, radii):
    turn = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    ring = SIZE / 2 + (radii * np.array([np.cos(turn), np.sin(turn)])).T
    for region in regions_in(surveyed, as_outlines(ring)):
        np.testing.assert_allclose(region.outline, [ring], atol=0.01)


def test_a_mask_with_a_hole_is_the_same_in_every_format(surveyed):
    mask = np.zeros((120, 160), np.uint8)
    mask[20:50, 30:90] = 255
    mask[30:40, 40:60] = 0
    flat = np.concatenate([[0], mask.ravel("F") > 0, [1]])
    runs = np.diff(np.flatnonzero(np.diff(flat)), prepend=0).tolist()
    text = rle.encode(np.asfortranarray(mask > 0))["counts"].decode()
    patch = encoded(Image.fromarray(mask[20:50, 30:90]))
    painted = shape("mask", [[30, 20], [89, 49]], mask=base64.b64encode(patch).decode())
    bitmap = {"data": base64.b64encode(zlib.compress(patch)).decode(), "origin": [30, 20]}
    rings = {
        "exterior": [[30, 20], [90, 20], [90, 50], [30, 50]],
        "interior": [[[40, 30], [60, 30], [60, 40], [40, 40]]],
    }
    versions = [
        {"coco": {"l.json": coco({"segmentation": {"size": [120, 160], "counts": runs}})}},
        {"coco": {"l.json": coco({"segmentation": {"size": [120, 160], "counts": text}})}},
        {"labelme": {"a.json": labelme(painted)}},
        {"supervisely": supervisely("bitmap", bitmap=bitmap)},
        {"supervisely": supervisely("polygon", points=rings)},
    ]
    for version in versions:
        [region] = regions_in(surveyed, version)
        assert region.bounds == (30, 20, 90, 50)
        assert area(region.outline[0]) == 60 * 30 - 20 * 10


@pytest.mark.parametrize("counts", [[5, 5], "55", ""])
def test_a_mask_that_ends_early_is_an_error(surveyed, counts):
    labels = coco({"segmentation": {"size": [120, 160], "counts": counts}})
    assert "do not add up" in surveyed({"a.png": 0, "l.json": labels}).problems[0].cause


def test_labelme_groups_circles_lines_and_old_shapes(surveyed):
    triangle = [[10, 10], [30, 10], [10, 30]]
    shapes = [
        shape("polygon", triangle, "insulator", group_id=1),
        shape("rectangle", [[50, 10], [70, 30]], "insulator", group_id=1),
        shape("circle", [[80, 60], [80, 80]], group_id=1),
        shape("line", triangle[:2]),
        {"label": "__ignore__", "points": triangle},
    ]
    found = surveyed({"a.png": 0, "a.json": labelme(*shapes)})
    string, circle, ignored = found.photos[0].regions
    assert (len(string.outline), string.bounds) == (2, (10, 10, 70, 30))
    assert area(circle.outline[0]) == pytest.approx(math.pi * 400, rel=0.01)
    assert ignored.crowd
    assert [(p.fatal, p.detail) for p in found.problems] == [(False, "broken, a line")]


def test_labelme_embedded_picture_stands_in_for_a_missing_photo(data_folder, picture):
    embedded = base64.b64encode(encoded(picture(3))).decode()
    path = data_folder({"b.json": labelme(imageData=embedded)})
    dataset = read_dataset(DataSettings(path=path))
    np.testing.assert_array_equal(read_pixels(dataset, dataset.photos[0]), picture(3))


def test_labelme_flags_are_classes_only_where_nobody_drew(surveyed):
    files = {"a.png": 0, "a.json": labelme(flags={"good": False, "cracked": True})}
    assert surveyed(files).photos[0].label == "cracked"
    drawn = surveyed(files | {"b.png": 1, "b.json": labelme(shape("circle", [[9, 9], [9, 4]]))})
    assert [photo.label for photo in drawn.photos] == [None, None]
    assert "flags are not used" in drawn.problems[0].cause


def test_roboflow_layout_crowds_and_a_box_that_is_too_small(surveyed):
    crowd = {"bbox": [0, 0, 5, 5], "segmentation": [[0, 0, 40, 0, 40, 40]], "iscrowd": 1}
    found = surveyed(
        {
            "train/a.png": 0,
            "train/_annotations.coco.json": coco(),
            "valid/a.png": 1,
            "valid/_annotations.coco.json": coco(crowd),
        }
    )
    train, val = found.photos
    assert (train.split, train.regions, val.split) == ("train", (), "val")
    assert (val.regions[0].crowd, val.regions[0].bounds) == (True, (0, 0, 40, 40))
    assert "widened" in found.problems[0].cause


def test_splits_from_lists_and_from_data_yaml(surveyed):
    box = voc("bndbox", xmin=1, ymin=1, xmax=9, ymax=9)
    files = {"ImageSets/Main/train.txt": "a\r\n", "ImageSets/Main/val.txt": "b\r\n"}
    for seed, name in enumerate("ab"):
        files |= {f"JPEGImages/{name}.jpg": seed, f"Annotations/{name}.xml": box}
        files[f"SegmentationClass/{name}.png"] = seed + 2
    assert [photo.split for photo in surveyed(files).photos] == ["train", "val"]

    files = {"data.yaml": "train: ../may/images\nval: june\\images\ntest:\nnames: {0: no}"}
    for seed, name in enumerate(["june", "may"]):
        files |= {f"{name}/images/a.jpg": seed, f"{name}/labels/a.txt": "0 .5 .5 .2 .2"}
    photos = surveyed(files).photos
    assert [(p.split, p.regions[0].label) for p in photos] == [("val", "no"), ("train", "no")]


def test_parquet_rows_with_named_classes(data_folder, picture):
    images = [{"bytes": encoded(picture(seed)), "path": None} for seed in range(4)]
    features = {"info": {"features": {"label": {"names": ["good", "cracked"]}}}}
    table = pa.table({"image": images, "label": [0, 1, -1, 1]})
    buffer = io.BytesIO()
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(features)}), buffer, 2)
    path = data_folder({"data/validation-00000-of-00001.parquet": buffer.getvalue()})
    dataset = read_dataset(DataSettings(path=path))
    assert [photo.label for photo in dataset.photos] == ["good", "cracked", "cracked"]
    assert {photo.split for photo in dataset.photos} == {"val"}
    assert "#2: unlabelled" in dataset.notes[0]
    np.testing.assert_array_equal(read_pixels(dataset, dataset.photos[2]), picture(3))


@pytest.mark.parametrize("layout", ["{}", "train/{}", "{}/tower 1", "export/tower{n}/{}"])
def test_class_folders(surveyed, layout):
    names = [layout.format(label, n=n) for n, label in enumerate(["Good", "cracked"])]
    found = surveyed({f"{name}/a.jpg": seed for seed, name in enumerate(names)})
    assert sorted(photo.label for photo in found.photos) == ["Good", "cracked"]


def test_a_folder_in_two_formats_names_both(surveyed):
    versions = as_boxes(1, 2, 30, 40)
    files = {"a.png": 0} | versions["coco"] | versions["labelme"]
    with pytest.raises(InputError, match=r"coco \(labels.json\) or as labelme \(a.json\)"):
        surveyed(files)
    chosen = surveyed(files, format="labelme")
    assert (len(chosen.photos[0].regions), chosen.problems) == (1, [])
