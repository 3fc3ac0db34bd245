import cv2
import numpy as np
import pytest

from insulab.datasets.geometry import bounds_of, corners, upright_box
from insulab.datasets.photos import digest_of
from insulab.datasets.sample import IGNORE, Classes, Dataset, Photo, Region, RotatedBox
from insulab.models.detector.settings import DetectorSettings
from insulab.models.detector.task import DetectorTask

TINY = {"backbone": "test_resnet", "weights": "random", "size": 64, "channels": 16, "freeze": 0}
COLOURS = {"insulator": (0, 255, 0), "broken": (255, 0, 0), IGNORE: (0, 0, 255)}


def _region(label, box, shape="outline"):
    box = RotatedBox(*box)
    points = corners(box)
    bounds, crowd = bounds_of(points), shape == "crowd"
    if shape == "upright":
        return Region(label, bounds, upright_box(bounds))
    if shape == "outline":  # one corner is cut off, so that a mirrored mask is a wrong one
        cut = [(points[2] + points[3]) / 2, (points[3] + points[0]) / 2]
        outline = np.concatenate([points[:3], cut])
        return Region(label, bounds_of(outline), box, (outline,))
    return Region(label, bounds, box, crowd=crowd)


def _photo(folder, name, split, size, shapes, rng):
    regions, short = [], min(size)
    for (label, sides, place), shape in zip(
        [
            ("insulator", (0.6, 0.25), (0.35, 0.5)),
            ("broken", (0.3, 0.2), (0.8, 0.3)),
            (IGNORE, (0.2, 0.2), (0.8, 0.8)),
        ],
        shapes,
        strict=False,
    ):
        box = (*np.multiply(place, size), *np.multiply(sides, short), rng.uniform(-90, 90))
        regions.append(_region(label, np.array(box).tolist(), shape))
    fine = np.zeros((4 * size[1], 4 * size[0], 3), np.uint8)
    for region in regions:
        points = np.floor(4 * (region.outline or (corners(region.box),))[0]).astype(np.int32)
        cv2.fillPoly(fine, [points], COLOURS[region.label][::-1])
    cv2.imwrite(folder / name, cv2.resize(fine, size, interpolation=cv2.INTER_AREA))
    digest = digest_of((folder / name).read_bytes())
    return Photo(name, *size, digest, tuple(regions), split=split)


@pytest.fixture(scope="session")
def region():
    """region(label, box, shape), where shape is outline, rotated, upright or crowd."""
    return _region


@pytest.fixture(scope="session")
def tiny():
    """tiny(**changes): the settings of a very small detector."""
    return lambda **changes: DetectorSettings(**TINY | {"proposals": 16} | changes)


@pytest.fixture(scope="session")
def task_of(tmp_path_factory, tiny):
    """task_of(photos, **settings). Each photo is its size and the shapes of its objects: a green
    string, a red defect and a blue area to ignore, on black. Every split has the same photos."""

    def make(photos=(((80, 64), ("outline", "outline")),) * 2, **changes):
        folder, made = tmp_path_factory.mktemp("painted"), []
        for split in ("train", "val", "test"):
            rng = np.random.default_rng(0)
            made += [
                _photo(folder, f"{split}-{number}.png", split, *photo, rng)
                for number, photo in enumerate(photos)
            ]
        dataset = Dataset(str(folder), tuple(made), Classes(("insulator",), ("broken",)))
        return DetectorTask(tiny(**changes), dataset)

    return make
