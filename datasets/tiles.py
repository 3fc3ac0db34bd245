"""Overlapping tiles of a large photo, so that small defects are seen at full resolution."""

import math
from dataclasses import dataclass, replace

import numpy as np

from insulab.datasets.geometry import area, corners
from insulab.datasets.placing import crop
from insulab.datasets.sample import Photo, Pixels, Region

_VISIBLE = 0.5  # of an object; with less in the tile, the rest would have to be guessed


@dataclass(frozen=True, slots=True, eq=False)
class Tile:
    left: int
    top: int
    right: int
    bottom: int
    regions: tuple[Region, ...]  # in the tile's own coordinates

    def cut(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.bottom, self.left : self.right]


def tiles(photo: Photo, size: int, overlap: int) -> list[Tile]:
    """Tiles of at most `size` pixels a side that cover the photo, row by row.

    Neighbours share at least `overlap` pixels, so an object no larger than that is whole in some
    tile. Where a tile shows less than half of an object, that part is an area to ignore.
    """
    if not 0 <= overlap < size:
        raise ValueError("The overlap must be smaller than the tile.")
    windows = [
        (left, top, min(left + size, photo.width), min(top + size, photo.height))
        for top in _starts(photo.height, size, overlap)
        for left in _starts(photo.width, size, overlap)
    ]
    return [
        Tile(*window, tuple(filter(None, (_part(region, window) for region in photo.regions))))
        for window in windows
    ]


def _starts(length: int, size: int, overlap: int) -> list[int]:
    room = max(0, length - size)
    steps = math.ceil(room / (size - overlap))
    return [room * step // max(1, steps) for step in range(steps + 1)]


def _part(region: Region, window: tuple[int, int, int, int]) -> Region | None:
    # A turned box is cut as an outline, so that what is left of it gets a box that fits.
    outlined = replace(region, outline=region.outline or (corners(region.box),))
    part = crop(outlined, window)
    if part is None:
        return None
    visible = sum(map(area, part.outline)) >= _VISIBLE * sum(map(area, outlined.outline))
    x, y = window[:2]
    left, top, right, bottom = part.bounds
    shift = np.array([x, y], np.float32)
    return Region(
        label=region.label,
        bounds=(left - x, top - y, right - x, bottom - y),
        box=part.box._replace(cx=part.box.cx - x, cy=part.box.cy - y),
        outline=tuple(polygon - shift for polygon in part.outline) if region.outline else (),
        crowd=region.crowd or not visible,
    )
