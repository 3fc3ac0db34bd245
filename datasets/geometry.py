"""Boxes, outlines and masks.

A rotated box starts upright, `w` wide and `h` high, and turns counter-clockwise on the screen
about its centre. Its corners keep their numbers as it turns:

    0-------1                 1--2
    |       |   90 degrees    |  |
    3-------2   ---------->   |  |
                              0--3
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from insulab.datasets.sample import Polygon, Region, RotatedBox

Bounds = tuple[float, float, float, float]  # left, top, right, bottom


def corners(box: RotatedBox) -> Polygon:
    """The four corners, clockwise on the screen from the box's own top left."""
    cos, sin = math.cos(math.radians(box.angle)), math.sin(math.radians(box.angle))
    upright = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (box.w / 2, box.h / 2)
    turned = upright @ np.array([[cos, -sin], [sin, cos]])
    return np.asarray(turned + np.array([box.cx, box.cy]), np.float32)


def tightest_box(points: ArrayLike) -> RotatedBox:
    """The smallest box around the points, with its angle in [-45, 45)."""
    cloud = np.asarray(points, np.float32).reshape(-1, 2)
    (cx, cy), (w, h), clockwise = cv2.minAreaRect(cloud)
    quarter_turns, angle = divmod(45 - clockwise, 90)
    if quarter_turns % 2:
        w, h = h, w
    return RotatedBox(cx, cy, w, h, angle - 45)


def bounds_of(points: ArrayLike) -> Bounds:
    xs, ys = np.asarray(points).reshape(-1, 2).T.tolist()
    return min(xs), min(ys), max(xs), max(ys)


def upright_box(bounds: Bounds) -> RotatedBox:
    left, top, right, bottom = bounds
    return RotatedBox((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)


def lies_in(box: RotatedBox, width: int, height: int) -> bool:
    """Whether its centre is in a photo of this size, and it is neither empty nor absurdly large."""
    sides = all(0 < side <= 2 * (width + height) for side in (box.w, box.h))
    return sides and 0 <= box.cx <= width and 0 <= box.cy <= height


def moved(region: Region, matrix: NDArray[np.floating]) -> Region:
    """The region under a 2x3 matrix of shifts, zooms, mirrors and quarter turns."""

    def move(points: ArrayLike) -> Polygon:
        return np.asarray(np.asarray(points) @ matrix[:, :2].T + matrix[:, 2], np.float32)

    first, second, third, _ = move(corners(region.box)).astype(float)
    along, across = second - first, third - second
    angle = (math.degrees(math.atan2(-along[1], along[0])) + 90) % 180 - 90
    cx, cy = ((first + third) / 2).tolist()
    box = RotatedBox(cx, cy, math.hypot(*along), math.hypot(*across), angle)
    bounds = bounds_of(move(np.reshape(region.bounds, (2, 2))))
    return replace(region, bounds=bounds, box=box, outline=tuple(map(move, region.outline)))


def rasterise(outline: Iterable[Polygon], frame: RotatedBox, side: int) -> NDArray[np.uint8]:
    """The outline as a square of 0 and 1 that fills the frame."""
    # OpenCV also paints each pixel that the outline touches, so paint finer ones and sample them.
    fine = np.zeros((4 * side, 4 * side), np.uint8)
    for polygon in outline:
        points = into_frame(polygon, frame) * len(fine)
        cv2.fillPoly(fine, [np.floor(points).astype(np.int32)], 1)
    return np.asarray(cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA), np.uint8)


def outline_in(chances: NDArray[np.floating], frame: RotatedBox) -> tuple[Polygon, ...]:
    """The outline of all that is more likely than not, in a map that fills the frame."""
    shape = np.clip(np.rint(2 * np.array([frame.w, frame.h])), 2, 128).astype(int)
    pieces = trace(cv2.resize(chances, shape.tolist()) > 0.5)
    return tuple(out_of_frame(piece / shape, frame) for piece in pieces)


def into_frame(points: Polygon, frame: RotatedBox) -> Polygon:
    """In shares of the box's `w` and `h`, from its corner 0."""
    origin, axes = _axes(frame)
    return np.asarray((points - origin) @ np.linalg.inv(axes), np.float32)


def out_of_frame(shares: ArrayLike, frame: RotatedBox) -> Polygon:
    origin, axes = _axes(frame)
    return np.asarray(np.asarray(shares) @ axes + origin, np.float32)


def _axes(frame: RotatedBox) -> tuple[Polygon, Polygon]:
    """A box's first corner, and its two sides from there."""
    points = corners(frame)
    return points[0], points[[1, 3]] - points[0]


def area(polygon: Polygon) -> float:
    return cv2.contourArea(polygon) if len(polygon) >= 3 else 0.0


def clip_polygon(polygon: Polygon, bounds: Bounds) -> Polygon:
    """The part of a polygon inside `bounds`; it has no corners when there is none."""
    left, top, right, bottom = bounds
    points = polygon.astype(np.float64)
    for axis, edge, inward in ((0, left, 1), (1, top, 1), (0, right, -1), (1, bottom, -1)):
        depth = (points[:, axis] - edge) * inward
        inside = depth >= 0
        if inside.all():
            continue
        following, following_depth = np.roll(points, -1, axis=0), np.roll(depth, -1)
        crosses = depth * following_depth < 0
        share = np.divide(depth, depth - following_depth, out=np.zeros_like(depth), where=crosses)
        crossings = points + share[:, None] * (following - points)
        crossings[:, axis] = edge
        points = np.stack([points, crossings], axis=1)[np.stack([inside, crosses], axis=1)]
    return points.astype(np.float32)


def trace(mask: NDArray[np.generic], origin: ArrayLike = (0, 0)) -> tuple[Polygon, ...]:
    """Polygons along the outer edges of a mask's pixels, one for each piece, holes included."""
    solid = np.ascontiguousarray(mask != 0, np.uint8)
    left, top, width, height = cv2.boundingRect(solid)
    if not width:
        return ()
    # OpenCV follows pixel centres. At twice the size, each centre names one pixel corner.
    doubled = solid[top : top + height, left : left + width].repeat(2, axis=0).repeat(2, axis=1)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    shift = np.add(origin, (left, top))
    rings = [((contour[:, 0] + 1) // 2 + shift).astype(np.float32) for contour in contours]
    pieces = {i: [rings[i]] for i, parent in enumerate(tree[0, :, 3]) if parent < 0}
    for ring, parent in zip(rings, tree[0, :, 3], strict=True):
        if parent >= 0:
            pieces[parent].append(ring)
    return tuple(join(piece) for piece in pieces.values())


def join(rings: list[Polygon]) -> Polygon:
    """One polygon that visits every ring over a bridge of no width.

    A ring inside the first one, and running against it, is a hole.
    """
    path = rings[0]
    for ring in rings[1:]:
        at = int(np.square(path - ring[0]).sum(axis=1).argmin())
        path = np.concatenate([path[: at + 1], ring, ring[:1], path[at:]])
    return path
