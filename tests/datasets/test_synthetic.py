import itertools
import json
from collections import Counter

import cv2
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from insulab.datasets.loading import load_dataset
from insulab.datasets.settings import DataSettings
from insulab.datasets.synthetic import infrared, write_scenes
from insulab.datasets.synthetic.scene import SIZE, scenes
from insulab.errors import InputError
from insulab.store.files import open_folder


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def filled(outline, size=SIZE):
    corners = ((outline - 0.5) * 16).round().astype(np.int32)
    return cv2.fillPoly(np.zeros(size[::-1], np.uint8), [corners], 1, shift=4).astype(bool)


def strings(scene):
    """Each string's outline and class."""
    after = [label for label, _ in scene.outlines[1:]] + ["insulator"]
    for (label, outline), following in zip(scene.outlines, after, strict=True):
        if label == "insulator":
            yield outline, "normal" if following == "insulator" else following


def straightened(pixels, outline):
    a, b, c, d = cv2.boxPoints(cv2.minAreaRect(outline))
    corners = [a, b, c] if np.linalg.norm(a - b) > np.linalg.norm(b - c) else [b, c, d]
    warp = cv2.getAffineTransform(np.array(corners), np.float32([[0, 0], [192, 0], [192, 48]]))
    string = cv2.warpAffine(pixels, warp, (192, 48))
    return cv2.resize(string, (48, 12), interpolation=cv2.INTER_AREA)


def test_writes_a_coco_set_that_says_it_is_synthetic(tmp_path):
    write_scenes(open_folder(str(tmp_path)), photos=12, seed=0)
    coco = json.loads((tmp_path / "annotations.json").read_text())
    assert coco["info"]["synthetic"] is True
    names = [category["name"] for category in coco["categories"]]
    assert names == ["insulator", "breakage", "pollution", "thunderstroke"]
    assert len(coco["images"]) == 12
    for image in coco["images"]:
        shape = cv2.imread(tmp_path / image["file_name"]).shape
        assert shape == (image["height"], image["width"], 3)
    for annotation in coco["annotations"]:
        corners = np.reshape(annotation["segmentation"], (-1, 2))
        assert annotation["bbox"] == pytest.approx([*corners.min(0), *np.ptp(corners, axis=0)])


def test_the_same_call_finishes_an_interrupted_set(tmp_path):
    write_scenes(open_folder(str(tmp_path)), photos=4, seed=1)
    whole = contents(tmp_path)
    write_scenes(open_folder(str(tmp_path)), photos=4, seed=1)
    (tmp_path / "annotations.json").unlink()
    max((tmp_path / "images").iterdir()).unlink()
    write_scenes(open_folder(str(tmp_path)), photos=4, seed=1)
    assert contents(tmp_path) == whole


@pytest.mark.parametrize(("photos", "seed"), [(3, 2), (2, 1), (4, 1)])
def test_refuses_to_mix_two_sets(tmp_path, photos, seed):
    write_scenes(open_folder(str(tmp_path)), photos=3, seed=1)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="new or empty folder"):
        write_scenes(open_folder(str(tmp_path)), photos, seed)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["annotations.json", "images/tower.jpg"])
def test_leaves_a_users_files_alone(tmp_path, name):
    out = open_folder(str(tmp_path))
    out.write(name, b"mine")
    with pytest.raises(InputError, match=name):
        write_scenes(out, photos=2, seed=0)
    assert list(contents(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize(("photos", "seed"), [(0, 0), (10**9, 0), (1, -1)])
def test_refuses_impossible_arguments(tmp_path, photos, seed):
    with pytest.raises(InputError):
        write_scenes(open_folder(str(tmp_path)), photos, seed)


def test_seeds_differ():
    assert not np.array_equal(next(scenes(0)).pixels, next(scenes(1)).pixels)


def test_strings_stay_apart_and_hold_their_defects():
    classes = Counter()
    for scene in itertools.islice(scenes(2), 60):
        outlines, labels = zip(*strings(scene), strict=True)
        classes.update(labels)
        assert 1 <= len(outlines) <= 3
        assert sum(filled(outline).astype(int) for outline in outlines).max() == 1
        for outline in outlines:
            assert ((outline >= 0) & (outline <= SIZE)).all()
            sides = cv2.minAreaRect(outline)[1]
            assert 2.2 < max(sides) / min(sides) < 6.4
        for (_, string), (label, defect) in itertools.pairwise(scene.outlines):
            if label != "insulator":
                box, spot = filled(cv2.boxPoints(cv2.minAreaRect(string))), filled(defect)
                assert (box & spot).sum() > 0.9 * spot.sum()
                assert spot.sum() < 0.3 * box.sum()
    assert len(classes) == 4
    assert max(classes.values()) - min(classes.values()) <= 2


def test_outlines_lie_where_the_defects_are_drawn():
    burns = [
        np.median(scene.pixels[filled(outline)])
        for scene in itertools.islice(scenes(3), 30)
        for label, outline in scene.outlines
        if label == "thunderstroke"
    ]
    assert max(burns) < 80


def test_a_linear_model_on_pixels_stays_near_chance():
    pixels, labels = [], []
    for scene in itertools.islice(scenes(4), 400):
        for outline, label in strings(scene):
            pixels.append(straightened(scene.pixels, outline).ravel())
            labels.append(label)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=500))
    model.fit(pixels[:500], labels[:500])
    score = balanced_accuracy_score(labels[500:], model.predict(pixels[500:]))
    assert score < 0.36  # chance is 0.25


def test_an_infrared_set_is_seeded_and_reads_back(tmp_path):
    for name in "ab":
        write_scenes(open_folder(tmp_path / name), photos=20, seed=0, infrared=True)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    dataset = load_dataset(DataSettings(path=str(tmp_path / "a")), 0)
    assert dataset.synthetic
    assert dataset.classes.strings == ("insulator",)
    assert dataset.classes.defects == tuple(sorted(infrared.FAULTS))
    assert sum(not photo.regions for photo in dataset.photos) == 1
    with pytest.raises(InputError, match="new or empty folder"):
        write_scenes(open_folder(tmp_path / "a"), photos=20, seed=0)


def test_infrared_faults_are_large_and_plain_to_see():
    found, sound = {fault: [] for fault in infrared.FAULTS}, 0
    for scene in itertools.islice(infrared.scenes(1), 80):
        grey = cv2.cvtColor(scene.pixels, cv2.COLOR_RGB2GRAY)  # it rises with the heat
        sound += {label for label, _ in scene.outlines} == {"insulator"}
        for label, outline in scene.outlines:
            assert ((outline >= 0) & (outline <= infrared.SIZE)).all()
            assert min(cv2.minAreaRect(outline)[1]) >= 12
            if label in found:
                found[label].append(np.quantile(grey[filled(outline, infrared.SIZE)], 0.7))
    assert sound >= 5
    assert np.ptp([len(own) for own in found.values()]) <= 1
    by_heat = ("zero-value", "self-explosion", "contamination", "low-value")
    for colder, warmer in itertools.pairwise(by_heat):
        assert max(found[colder]) + 15 < min(found[warmer])
