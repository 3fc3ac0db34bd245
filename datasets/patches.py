"""Pixels of strings: straightened into strips once per node, then cut into patches on demand.

           photo                      strip                        patches
    +-----------------+      +----------------------+
    |        /-/      |      |  +----------------+  |      +----+ +----+ +----+
    |      /-/        |  ->  |  |||||||||||||||||| |  ->  |||||| |||||| ||||||
    |    /-/          |      |  +----------------+  |      +----+ +----+ +----+
    +-----------------+      +----------------------+

A strip does not depend on k, so every trial of a sweep reads the same cached pixels.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from insulab.datasets.clipping import Span
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import Dataset, Pixels, Polygon, RotatedBox
from insulab.datasets.strings import String, string_boxes
from insulab.datasets.tiles import BEYOND
from insulab.store.cache import cached

_SURROUND = 0.25  # kept on every side of a string, in thicknesses, for jitter to move into
_CONTEXT = 1.1  # a patch is this much thicker than its string


class Strip(NamedTuple):
    """A string lying level in the middle of `pixels`, where it measures `length` by `thickness`."""

    pixels: Pixels
    length: float
    thickness: float


class View(NamedTuple):
    """How a patch departs from the plain one. A negative zoom mirrors it."""

    zoom_x: float = 1.0
    zoom_y: float = 1.0
    lift: float = 0.0  # in thicknesses
    angle: float = 0.0


def straighten(photo: Pixels, box: RotatedBox, size: int) -> Strip:
    """The string in `box`, no sharper than patches of `size` pixels need."""
    scale, (height, width, _) = _layout(box, size)
    cx, cy = box.cx, box.cy
    if scale < 1:
        # Warping alone would alias, so shrink first, and only the part that the strip needs.
        reach = math.hypot(width, height) / scale / 2 + 2
        left, top = max(0, int(cx - reach)), max(0, int(cy - reach))
        part = photo[top : math.ceil(cy + reach), left : math.ceil(cx + reach)]
        photo = np.asarray(cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        cx, cy = (cx - left) * scale, (cy - top) * scale
    pixels = _warp(photo, RotatedBox(cx, cy, width, height, box.angle), width, height)
    return Strip(pixels, box.w * scale, box.h * scale)


def cached_strip(dataset: Dataset, string: String, size: int) -> Strip:
    """As `straighten`, from memory that the node's workers share. One decode serves a photo."""
    photo = string.photo
    boxes = string_boxes(photo, dataset.classes)

    def make() -> bytes:
        pixels = read_pixels(dataset, photo)
        return b"".join(straighten(pixels, box, size).pixels.tobytes() for box in boxes)

    data = cached(
        f"strips {photo.digest} {dataset.scale} {size} {_SURROUND} {BEYOND} {boxes}", make
    )
    offset = sum(math.prod(_layout(box, size)[1]) for box in boxes[: string.item])
    scale, shape = _layout(string.box, size)
    pixels = np.frombuffer(data, np.uint8, math.prod(shape), offset).reshape(shape)
    return Strip(pixels, string.box.w * scale, string.box.h * scale)


def cut_patch(strip: Strip, span: Span, size: int, view: View | None = None) -> Pixels:
    """One stretch of the strip, squeezed into a square."""
    view = view or View()
    height, width, _ = strip.pixels.shape
    window = RotatedBox(
        cx=width / 2 + ((span.start + span.end) / 2 - 0.5) * strip.length,
        cy=height / 2 + view.lift * strip.thickness,
        w=span.length * strip.length / view.zoom_x,
        h=_CONTEXT * strip.thickness / view.zoom_y,
        angle=view.angle,
    )
    return _warp(strip.pixels, window, size, size, cv2.INTER_LINEAR)


def draw_on(strip: Strip, outlines: Iterable[Polygon]) -> Strip:
    """A blank strip of the same shape, white inside the outlines of defects."""
    height, width, _ = strip.pixels.shape
    canvas = np.zeros((height, width, 1), np.uint8)
    for outline in outlines:
        points = outline * (strip.length, strip.thickness) + ((width - 1) / 2, (height - 1) / 2)
        cv2.fillConvexPoly(canvas, np.rint(points).astype(np.int32), 255)
    return strip._replace(pixels=canvas)


def _layout(box: RotatedBox, size: int) -> tuple[float, tuple[int, int, int]]:
    """The strip's scale, and the shape of its pixels."""
    scale = min(1.0, size / box.h)
    surround = 2 * _SURROUND * box.h
    return scale, (math.ceil((box.h + surround) * scale), math.ceil((box.w + surround) * scale), 3)


def _warp(
    pixels: Pixels, window: RotatedBox, width: int, height: int, method: int = cv2.INTER_CUBIC
) -> Pixels:
    cos, sin = math.cos(math.radians(window.angle)), math.sin(math.radians(window.angle))
    axes = np.array([[cos, sin], [-sin, cos]]) * (window.w / width, window.h / height)
    # OpenCV counts from the centre of the first pixel, and we from its corner.
    origin = (window.cx - 0.5, window.cy - 0.5) - axes @ ((width - 1) / 2, (height - 1) / 2)
    warped = cv2.warpAffine(
        pixels,
        np.column_stack([axes, origin]),
        (width, height),
        flags=method | cv2.WARP_INVERSE_MAP,
        borderValue=BEYOND if pixels.shape[2] == 3 else 0,
    )
    return np.asarray(warped, np.uint8)
