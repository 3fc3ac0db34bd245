"""Putting a label file's shapes on the photo as it is shown."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from insulab.datasets.formats.draft import Draft, Shape
from insulab.datasets.geometry import (
    Bounds,
    bounds_of,
    clip_polygon,
    corners,
    tightest_box,
    upright_box,
)
from insulab.datasets.probing import Probe
from insulab.datasets.problems import NO_AREA, Problems
from insulab.datasets.sample import Polygon, Region, RotatedBox

LabelFrame = Literal["shown", "stored"]

_SLACK = 0.25  # the share of a box by which its outline may overshoot it


def frame_of(draft: Draft, probe: Probe) -> LabelFrame | None:
    """Whether the labels were drawn before or after EXIF rotation, if the stated size tells."""
    if probe.orientation < 5 or not draft.size or probe.width == probe.height:
        return None
    return "shown" if (draft.size[0] > draft.size[1]) == (probe.width > probe.height) else "stored"


def place(draft: Draft, probe: Probe, frame: LabelFrame, problems: Problems) -> tuple[Region, ...]:
    if not draft.shapes:
        return ()
    orientation = probe.orientation if frame == "stored" else 1
    width, height = probe.width, probe.height
    drawn_on = (height, width) if orientation >= 5 else (width, height)
    stretch = np.array(drawn_on if draft.relative else (1, 1), np.float32)
    if draft.size and draft.size != drawn_on:
        sizes = "{}: labelled at {:g}x{:g}, now {}x{}".format(draft.name, *draft.size, *drawn_on)
        stretch = np.divide(drawn_on, draft.size, dtype=np.float32)
        if not np.isclose(stretch[0], stretch[1], rtol=0.01):
            cause = "the photo has another shape than its labels state. Restore it, or relabel it."
            problems.error(draft.file, cause, sizes)
            return ()
        problems.warn(draft.file, "the photo was resized, so its labels were scaled too.", sizes)

    def move(points: Polygon) -> Polygon:
        return _orient(points * stretch, orientation, width, height)

    regions = []
    for shape in draft.shapes:
        detail = f"{shape.label} in {draft.name}"
        region = region_of(shape, move)
        left, top, right, bottom = region.bounds
        if not shape.label.strip():
            problems.error(draft.file, "an object has no class. Name it.", draft.name)
        elif min(right - left, bottom - top, region.box.w, region.box.h) <= 0:
            problems.warn(draft.file, NO_AREA, detail)
        elif inside := crop(region, (0, 0, width, height)):
            regions.append(inside)
            if _size(inside.bounds) < _size(region.bounds) / 2:
                problems.warn(draft.file, "mostly outside the photo, and cut to it.", detail)
            if shape.upright is not None and region.bounds != bounds_of(move(shape.upright)):
                problems.warn(draft.file, "its box was widened to hold its outline.", detail)
        else:
            problems.error(draft.file, "an object lies outside the photo. Correct it.", detail)
    return tuple(regions)


def crop(region: Region, window: Bounds) -> Region | None:
    """The part of a region inside a window. A turned box that has no outline keeps its size."""
    left, top = max(region.bounds[0], window[0]), max(region.bounds[1], window[1])
    right, bottom = min(region.bounds[2], window[2]), min(region.bounds[3], window[3])
    if left >= right or top >= bottom:
        return None
    bounds = (float(left), float(top), float(right), float(bottom))
    if bounds == region.bounds:
        return region
    outline = _with_area(clip_polygon(polygon, window) for polygon in region.outline)
    if region.outline and not outline:
        return None
    if outline:
        box = tightest_box(np.concatenate(outline))
    else:
        box = region.box if region.box.angle else upright_box(bounds)
    return Region(region.label, bounds, box, outline, region.crowd)


def region_of(shape: Shape, move: Callable[[Polygon], Polygon]) -> Region:
    drawn = [move(polygon) for polygon in shape.outline]
    outline = _with_area(drawn)
    rotated = None if shape.rotated is None else move(shape.rotated)
    around = np.concatenate(outline) if outline else rotated
    if shape.upright is not None:
        upright = move(shape.upright)
        bounds = bounds_of(upright)
        if outline:
            whole = bounds_of(np.concatenate([upright, *outline]))
            slack = np.tile(_SLACK * np.ptp(upright, axis=0), 2)
            if (np.abs(np.subtract(whole, bounds)) > slack + 0.5).any():
                bounds = whole
    else:
        bounds = (0, 0, 0, 0) if around is None else bounds_of(around)
    fitted = around if rotated is None else rotated
    box = upright_box(bounds) if fitted is None else tightest_box(fitted)
    if rotated is not None and not outline and not _is_rectangle(rotated, box):
        outline = _with_area([rotated])
    return Region(shape.label, bounds, box, outline, shape.crowd)


def _is_rectangle(quad: Polygon, box: RotatedBox) -> bool:
    """Whether the box says all that the corners do, to half a pixel."""
    gaps = np.linalg.norm(corners(box)[:, None] - quad, axis=2).min(axis=1)
    return bool(gaps.max() <= 0.5)


def _with_area(polygons: Iterable[Polygon]) -> tuple[Polygon, ...]:
    return tuple(p for p in polygons if len(p) >= 3 and min(tightest_box(p)[2:4]) > 1e-3)


def _size(bounds: Bounds) -> float:
    return (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])


def _orient(points: Polygon, orientation: int, width: int, height: int) -> Polygon:
    """Move points of the stored picture to the shown one, which is `width` by `height`."""
    if orientation == 1:
        return points
    x, y = points.T[::-1] if orientation >= 5 else points.T
    x = width - x if orientation in (2, 3, 6, 7) else x
    y = height - y if orientation in (3, 4, 7, 8) else y
    return np.stack([x, y], axis=1)
