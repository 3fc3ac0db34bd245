"""Lay tilted strings into a photo, so that they do not touch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from insulab.datasets.sample import Pixels, Polygon
from insulab.datasets.synthetic.string import WIDTH, Drawing

STRING = "insulator"

Outlines = list[tuple[str, Polygon]]  # each string, followed by its defect if it has one
Range = tuple[float, float]

_PLACING_TRIES = 20


@dataclass(frozen=True)
class Scene:
    pixels: Pixels
    outlines: Outlines


def deal(rng: np.random.Generator, deck: Sequence[str | None]) -> Iterator[str | None]:
    """Deal classes like cards, so that even a small set holds them evenly."""
    while True:
        yield from (deck[card] for card in rng.permutation(len(deck)))


def places(
    rng: np.random.Generator, photo: tuple[int, int], widths: Range, aspects: Range
) -> list[cv2.RotatedRect]:
    """One to three boxes, wholly inside the photo and clear of each other."""
    wanted = rng.integers(1, 4)
    boxes: list[cv2.RotatedRect] = []
    for _ in range(_PLACING_TRIES):
        width, angle = rng.uniform(*widths), rng.uniform(0, 360)
        size = (width * rng.uniform(*aspects), width)
        reach = np.abs(cv2.RotatedRect((0, 0), size, angle).points()).max(axis=0) + 2
        box = cv2.RotatedRect(rng.uniform(reach, photo - reach).tolist(), size, angle)
        roomy = (box.center, (size[0] + 16, width + 16), angle)
        taken = ((other.center, other.size, other.angle) for other in boxes)
        if not any(cv2.rotatedRectangleIntersection(roomy, other)[0] for other in taken):
            boxes.append(box)
        if len(boxes) == wanted:
            break
    return boxes


def paste(pixels: Pixels, drawing: Drawing, box: cv2.RotatedRect) -> Outlines:
    """Lay a drawing into its box. Returns its outlines in the photo."""
    length = drawing.mask.shape[1]
    scale = min(box.size[0] / length, box.size[1] / WIDTH)
    centre = (length / 2, WIDTH / 2)
    move = np.asarray(cv2.getRotationMatrix2D(centre, -box.angle, scale), np.float64)
    move[:, 2] += np.subtract(box.center, centre)

    left, top, width, height = box.boundingRect()
    window = pixels[top : top + height, left : left + width]
    warp = move.copy()
    # OpenCV counts from the first pixel's centre, and we from its corner.
    warp[:, 2] += move[:, :2] @ (0.5, 0.5) - 0.5 - (left, top)
    size = window.shape[1::-1]
    string = cv2.warpAffine(drawing.pixels, warp, size, borderMode=cv2.BORDER_REPLICATE)
    cover = cv2.warpAffine(drawing.mask, warp, size).astype(np.float32) / 255
    window[:] = cv2.blendLinear(string, window, cover, 1 - cover)
    outlines = [(STRING, drawing.outline), *drawing.defects]
    return [(label, _moved(outline, move)) for label, outline in outlines]


def _moved(outline: Polygon, move: NDArray[np.float64]) -> Polygon:
    return (outline @ move[:, :2].T + move[:, 2]).astype(np.float32)
