import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from insulab.datasets.convert import convert
from insulab.datasets.geometry import area, bounds_of, corners, tightest_box
from insulab.datasets.loading import read_dataset
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import Region, RotatedBox
from insulab.datasets.settings import DataSettings
from insulab.errors import InputError
from insulab.store.files import open_folder

TARGETS = ["coco", "labelme", "yolo"]


@st.composite
def regions(draw):
    label = draw(st.sampled_from(["insulator", "self blast", "闪络", "no"]))
    sizes = [draw(st.floats(*ends)) for ends in ((40, 120), (40, 80), (5, 50), (5, 50))]
    box = RotatedBox(*sizes, draw(st.sampled_from([0, -30, 12.5])))
    if draw(st.booleans()):
        return Region(label, bounds_of(corners(box)), box)
    notched = np.float32([*corners(box), (box.cx, box.cy)])
    return Region(label, bounds_of(notched), tightest_box(notched), (notched,))


def through(dataset, target, data_folder):
    out = data_folder({})
    notes = convert(dataset, open_folder(out), target)
    return read_dataset(DataSettings(path=out)), notes


@pytest.fixture(scope="module")
def blank(data_folder):
    files = {"train/a.png": 0, "train/a.json": {"shapes": []}}
    files |= {"val/a.png": 1, "val/a.json": {"shapes": []}}
    return read_dataset(DataSettings(path=data_folder(files)))


def holding(blank, drawn):
    return replace(blank, photos=(replace(blank.photos[0], regions=drawn), blank.photos[1]))


@pytest.mark.parametrize("target", TARGETS)
@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(drawn=st.lists(regions(), min_size=1, max_size=4))
def test_objects_survive_a_round_trip(data_folder, blank, target, drawn):
    (photo, negative) = through(holding(blank, drawn), target, data_folder)[0].photos
    assert (photo.digest, photo.split) == (blank.photos[0].digest, "train")
    assert (negative.regions, negative.split) == ((), "val")
    for before, after in zip(drawn, photo.regions, strict=True):
        assert after.label == before.label
        assert after.bounds == pytest.approx(before.bounds, abs=0.05)
        assert after.box == pytest.approx(before.box, abs=0.05)
        if before.outline or target == "coco":
            np.testing.assert_allclose(after.outline, before.outline, atol=0.05)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
@pytest.mark.parametrize("target", TARGETS)
def test_an_object_in_two_pieces_stays_one_and_a_lost_crowd_is_noted(data_folder, blank, target):
    pieces = (corners(RotatedBox(20, 20, 10, 10)), corners(RotatedBox(60, 20, 10, 10)))
    whole = Region("insulator", (15, 15, 65, 25), RotatedBox(40, 20, 50, 10), pieces)
    again, notes = through(holding(blank, (whole, replace(whole, crowd=True))), target, data_folder)
    found = again.photos[0].regions
    assert sum(map(area, found[0].outline)) == pytest.approx(200, abs=0.1)
    assert [region.crowd for region in found] == ([False] if target == "yolo" else [False, True])
    assert any("crowds" in note for note in notes) == (target == "yolo")
    if target == "coco":
        official = COCO(Path(again.root, "annotations/instances_train.json"))
        assert official.annToMask(official.anns[1]).sum() == 200


@pytest.mark.parametrize("target", TARGETS)
def test_photo_classes_namesakes_and_turned_photos(data_folder, picture, target):
    exif, turned = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    picture(2).save(turned, "JPEG", exif=exif)
    files = {"bad/a.jpg": 0, "bad/a.png": 1, "good/b.jpg": turned.getvalue()}
    dataset = read_dataset(DataSettings(path=data_folder(files)))
    again, _ = through(dataset, target, data_folder)
    assert [photo.label for photo in again.photos] == ["bad", "bad", "good"]
    plain = Image.open(Path(again.root, again.photos[2].name))
    np.testing.assert_array_equal(plain, read_pixels(dataset, dataset.photos[2]))


def test_nothing_is_overwritten(data_folder, blank):
    with pytest.raises(InputError, match="not empty"):
        convert(blank, open_folder(data_folder({"mine.txt": "x"})), "coco")
    with pytest.raises(InputError, match="inside the data set"):
        convert(blank, open_folder(blank.root) / "coco", "coco")
