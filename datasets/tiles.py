"""How a detector sees a photo: whole for the large objects, and in tiles for the small ones.

overview                finer levels, up to `detail` pixels
+------+         +------+--+------+
| ==== |         | ==x==|==|===== |     Each level seeks objects of its own range of sizes.
+------+         +------+--+------+     Tiles overlap by the largest, so that each object
                 +------+--+------+     is whole in one of them.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from insulab.datasets.geometry import area, bounds_of, corners
from insulab.datasets.photos import read_pixels
from insulab.datasets.placing import crop
from insulab.datasets.sample import Dataset, Photo, Pixels, Region, RotatedBox
from insulab.store.cache import cached

Window = tuple[int, int, int, int]  # left, top, right, bottom

BEYOND = (128, 128, 128)  # a photo's edge; mirrored discs would look broken

_WORTH_TILING, _WIDEST_STEP = 1.5, 4  # as ratios of two levels' scales
_LARGEST = 0.4  # of a view's size: the longest object that a finer level seeks
_SLACK = 1.25  # neighbouring levels share some sizes, since both measure an object roughly
_VISIBLE = 0.5  # of an object; with less in view, the rest would have to be guessed


class Level(NamedTuple):
    scale: float
    shortest: float  # the long sides of the objects that it seeks, in the photo's pixels
    longest: float

    @property
    def finest(self) -> bool:
        return not self.shortest

    def seeks(self, box: RotatedBox) -> bool:
        return self.shortest / _SLACK <= max(box.w, box.h) <= self.longest * _SLACK


def levels(width: int, height: int, size: int, detail: int) -> list[Level]:
    """The overview, whose long side is `size`, then finer ones. Those never enlarge the photo."""
    side = max(width, height)
    zoom = min(side, detail) / size
    steps = math.ceil(math.log(zoom, _WIDEST_STEP) - 1e-9) if zoom >= _WORTH_TILING else 0
    scales = [size / side * zoom ** (step / max(1, steps)) for step in range(steps + 1)]
    limits = [math.inf, *(_LARGEST * size / scale for scale in scales[1:]), 0]
    return [Level(scale, limits[i + 1], limits[i]) for i, scale in enumerate(scales)]


def overlap_for(size: int) -> int:
    return math.ceil(_LARGEST * _SLACK * size) + 8


def windows(width: int, height: int, size: int, overlap: int) -> list[Window]:
    """Tiles of at most `size` pixels a side that share at least `overlap`, row by row."""
    return [
        (left, top, right, bottom)
        for top, bottom in _spans(height, size, overlap)
        for left, right in _spans(width, size, overlap)
    ]


def resized(pixels: Pixels, level: Level) -> Pixels:
    shape = _shape(pixels.shape[1], pixels.shape[0], level)
    method = cv2.INTER_AREA if level.scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, shape, interpolation=method), np.uint8)


def cached_level(dataset: Dataset, photo: Photo, level: Level) -> Pixels:
    """As `resized`, from memory that the node's workers share."""
    width, height = _shape(photo.width, photo.height, level)
    key = f"level {photo.digest} {dataset.scale} {width} {height}"
    data = cached(key, lambda: resized(read_pixels(dataset, photo), level).tobytes())
    return np.frombuffer(data, np.uint8).reshape(height, width, 3)


def part_in(region: Region, width: int, height: int) -> Region | None:
    """What a view shows of an object. A sliver is an area to ignore."""
    # A turned box is cut as an outline, so that what is left of it gets a box that fits.
    outlined = replace(region, outline=region.outline or (corners(region.box),))
    part = crop(outlined, (0, 0, width, height))
    if part is None or part is outlined:
        return part and region
    shown = sum(map(area, part.outline))
    enough = min(_VISIBLE * sum(map(area, outlined.outline)), width * height / 16)
    outline = part.outline if region.outline else ()
    bounds = bounds_of(np.concatenate(part.outline))  # a tilted object shrinks both ways
    return replace(part, bounds=bounds, outline=outline, crowd=region.crowd or shown < enough)


def _shape(width: int, height: int, level: Level) -> tuple[int, int]:
    return max(1, round(width * level.scale)), max(1, round(height * level.scale))


def _spans(length: int, size: int, overlap: int) -> list[tuple[int, int]]:
    """As few as will do, and no longer than they need to be."""
    count = max(1, math.ceil((length - overlap) / (size - overlap)))
    step = (length - overlap) / count
    return [
        (int(i * step), min(length, int((i + 1) * step + 1e-6) + overlap)) for i in range(count)
    ]
