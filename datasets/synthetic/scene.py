"""Compose a scene: a cluttered background, tilted strings that do not touch, and the light."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from insulab.datasets.sample import Pixels, Polygon
from insulab.datasets.synthetic.string import DEFECTS, WIDTH, Drawing, draw_string

STRING = "insulator"
SIZE = (512, 384)

# Sky, overcast, forest, meadow, soil.
_GROUNDS = np.array(
    [(135, 175, 220), (190, 195, 200), (55, 90, 55), (115, 145, 80), (145, 120, 90)]
)
_PLACING_TRIES = 20


@dataclass(frozen=True)
class Scene:
    pixels: Pixels
    outlines: list[tuple[str, Polygon]]  # each string, followed by its defect if it has one


def scenes(seed: int) -> Iterator[Scene]:
    """An endless run of scenes."""
    rng = np.random.default_rng(seed)
    defects = _deal(rng)
    grain = rng.integers(0, 9, (2 * SIZE[1], SIZE[0], 3), dtype=np.uint8)
    while True:
        pixels = _background(rng)
        outlines = []
        for box in _places(rng):
            defect = next(defects)
            length, width = box.size
            drawing = draw_string(rng, length / width, defect)
            move = _paste(pixels, drawing, box)
            outlines.append((STRING, _moved(drawing.outline, move)))
            if defect is not None and drawing.defect_outline is not None:
                outlines.append((defect, _moved(drawing.defect_outline, move)))
        row = rng.integers(SIZE[1])
        lit = cv2.add(_light(rng, pixels), grain[row : row + SIZE[1]])
        yield Scene(np.asarray(lit, np.uint8), outlines)


def _deal(rng: np.random.Generator) -> Iterator[str | None]:
    """Deal the four classes like cards, so that even a small set holds them evenly."""
    deck = (None, *DEFECTS) * 2
    while True:
        yield from (deck[card] for card in rng.permutation(len(deck)))


def _background(rng: np.random.Generator) -> Pixels:
    """Blurred land and sky, behind bushes, stones, steelwork and wires."""
    above, below = rng.choice(_GROUNDS, 2) + rng.normal(0, 12, (2, 3))
    rows, columns = SIZE[1] // 16, SIZE[0] // 16
    land = (np.arange(rows) > rng.integers(rows))[:, None, None]
    coarse = np.where(land, below, above) + rng.normal(0, rng.uniform(2, 16), (rows, columns, 1))
    pixels = cv2.resize(coarse.clip(0, 255).astype(np.uint8), SIZE, interpolation=cv2.INTER_CUBIC)
    # Spots as dark, pale and brown as the defects: a colour alone must not give a defect away.
    for _ in range(rng.integers(5, 25)):
        colour = rng.choice(_GROUNDS) * rng.uniform(0.2, 1.3)
        centre, radii = rng.integers(SIZE).tolist(), rng.integers(3, 22, 2).tolist()
        cv2.ellipse(pixels, centre, radii, rng.uniform(0, 180), 0, 360, colour.tolist(), -1)
    pixels = cv2.blur(pixels, (5, 5))
    for _ in range(rng.integers(3, 10)):
        start, end = (rng.uniform(-0.3, 1.3, (2, 2)) * SIZE).astype(int).tolist()
        thickness = int(rng.choice([1, 1, 2, 4, 7]))
        cv2.line(pixels, start, end, [rng.uniform(40, 200)] * 3, thickness, cv2.LINE_AA)
    return np.asarray(pixels, np.uint8)


def _places(rng: np.random.Generator) -> list[cv2.RotatedRect]:
    """One to three boxes, wholly inside the photo and clear of each other."""
    wanted = rng.integers(1, 4)
    boxes: list[cv2.RotatedRect] = []
    for _ in range(_PLACING_TRIES):
        width, angle = rng.uniform(40, 58), rng.uniform(0, 360)
        size = (width * rng.uniform(2.5, 6), width)
        reach = np.abs(cv2.RotatedRect((0, 0), size, angle).points()).max(axis=0) + 2
        box = cv2.RotatedRect(rng.uniform(reach, SIZE - reach).tolist(), size, angle)
        roomy = (box.center, (size[0] + 16, width + 16), angle)
        taken = ((other.center, other.size, other.angle) for other in boxes)
        if not any(cv2.rotatedRectangleIntersection(roomy, other)[0] for other in taken):
            boxes.append(box)
        if len(boxes) == wanted:
            break
    return boxes


def _paste(pixels: Pixels, drawing: Drawing, box: cv2.RotatedRect) -> NDArray[np.float64]:
    """Lay a drawing into its box. Returns the affine map from the drawing to the photo."""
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
    return move


def _moved(outline: Polygon, move: NDArray[np.float64]) -> Polygon:
    return (outline @ move[:, :2].T + move[:, 2]).astype(np.float32)


def _light(rng: np.random.Generator, pixels: Pixels) -> Pixels:
    """Exposure, a colour cast and haze."""
    gain = rng.uniform(0.65, 1.15) * rng.uniform(0.92, 1.08, 3)
    tones = np.column_stack([np.diag(gain), np.full(3, rng.uniform(0, 25))])
    return np.asarray(cv2.transform(pixels, tones), np.uint8)
