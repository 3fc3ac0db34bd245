"""Insulator strings: cut from photos, and labelled by the defects inside them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from insulab.datasets.clipping import Span
from insulab.datasets.geometry import corners
from insulab.datasets.sample import Classes, Photo, Polygon, Region, RotatedBox

# Boxes around defects are loose, and a broken shed sticks out of its string's outline.
_LEAST_SHARE_INSIDE = 0.25


class Defect(NamedTuple):
    label: str
    span: Span
    outline: Polygon  # from the string's centre, in its lengths (x) and thicknesses (y)


@dataclass(frozen=True, slots=True, eq=False)
class String:
    photo: Photo
    item: int  # which string of the photo
    box: RotatedBox  # `w` runs along the string
    label: str
    defects: tuple[Defect, ...] | None  # None where only the whole string is labelled


def lengthwise(box: RotatedBox) -> RotatedBox:
    """The same box, with `w` its long side, and at least a pixel thick."""
    angle = box.angle if box.w >= box.h else box.angle + 90
    return RotatedBox(box.cx, box.cy, max(box.w, box.h, 1), max(min(box.w, box.h), 1), angle)


def whole_photo(width: int, height: int) -> RotatedBox:
    return lengthwise(RotatedBox(width / 2, height / 2, width, height))


def string_boxes(photo: Photo, classes: Classes) -> list[RotatedBox]:
    """Where the strings are. In a data set that outlines none, each photo shows one."""
    if not classes.strings:
        return [whole_photo(photo.width, photo.height)]
    return [lengthwise(region.box) for region in _regions(photo, classes.strings)]


def cut_strings(photo: Photo, classes: Classes) -> list[String]:
    """The photo's strings, each with the class of the gravest defect that it holds."""
    boxes = string_boxes(photo, classes)
    if photo.label is not None and not classes.strings:
        learnt = photo.label in (classes.normal, *classes.defects)
        return [String(photo, 0, boxes[0], photo.label, None)] if learnt else []

    held: list[list[Defect]] = [[] for _ in boxes]
    for region in _defect_regions(photo, classes):
        if (item := holder(region, boxes)) is not None:
            held[item].append(_placed(region, boxes[item]))
    own_labels = [region.label for region in _regions(photo, classes.strings)] or [""]
    strings = []
    for item, (box, defects, own) in enumerate(zip(boxes, held, own_labels, strict=False)):
        found = {own, *(defect.label for defect in defects)}
        label = next((name for name in classes.defects if name in found), classes.normal)
        # A string that is itself labelled as a defect does not say where the defect is.
        located = None if own in classes.defects else tuple(defects)
        strings.append(String(photo, item, box, label, located))
    return strings


def stray_defects(photo: Photo, classes: Classes) -> int:
    """How many of the photo's defects lie on no string."""
    boxes = string_boxes(photo, classes)
    return sum(holder(region, boxes) is None for region in _defect_regions(photo, classes))


def holder(defect: Region, boxes: list[RotatedBox]) -> int | None:
    """Which box holds most of the defect; among equals, the smallest."""
    shape = corners(lengthwise(defect.box))
    area = cv2.contourArea(shape)
    shares = [cv2.intersectConvexConvex(shape, corners(box))[0] / area for box in boxes]
    holding = [i for i, share in enumerate(shares) if share >= _LEAST_SHARE_INSIDE]
    return max(holding, key=lambda i: (round(shares[i], 2), -boxes[i].w * boxes[i].h), default=None)


def _regions(photo: Photo, labels: tuple[str, ...]) -> Iterator[Region]:
    return (region for region in photo.regions if region.label in labels and not region.crowd)


def _defect_regions(photo: Photo, classes: Classes) -> Iterator[Region]:
    return (r for r in _regions(photo, classes.defects) if r.label not in classes.strings)


def _placed(defect: Region, box: RotatedBox) -> Defect:
    """The defect in the string's own frame."""
    points = np.concatenate(defect.outline or [corners(lengthwise(defect.box))])
    cos, sin = math.cos(math.radians(box.angle)), math.sin(math.radians(box.angle))
    hull = cv2.convexHull(points)[:, 0] - (box.cx, box.cy)
    outline = (hull @ [[cos, sin], [-sin, cos]] / (box.w, box.h)).astype(np.float32)
    along = outline[:, 0].clip(-0.5, 0.5) + 0.5
    return Defect(defect.label, Span(float(along.min()), float(along.max())), outline)
