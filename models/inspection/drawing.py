"""Findings, drawn on their picture."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from insulab.datasets.geometry import corners
from insulab.datasets.sample import Pixels, RotatedBox
from insulab.models.inspection.findings import CANNOT_ASSESS, DEFECTIVE, NORMAL, Row

Colour = tuple[int, int, int]

# They differ in lightness too, and each box is named, for those who confuse red and green.
_STRINGS = {NORMAL: (0, 230, 160), DEFECTIVE: (255, 70, 70), CANNOT_ASSESS: (200, 200, 255)}
_DEFECT = (255, 220, 0)
_LONGEST = 1920
_WEIGHT = 450  # of the font
_PRECIOUS = 20  # a defect or a tag, where the rest of a string is 1


def shrunk(pixels: Pixels, longest: int) -> tuple[Pixels, float]:
    """A copy that is no longer than that, and its scale."""
    height, width, _ = pixels.shape
    zoom = min(1.0, longest / max(height, width))
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8), zoom


def annotated(pixels: Pixels, findings: Sequence[Row], longest: int = _LONGEST) -> Pixels:
    picture, zoom = shrunk(pixels, longest)
    side = max(picture.shape)
    line, size = max(1, round(side / 700)), max(12, round(side / 75))
    worth, tags = np.zeros(picture.shape[:2], np.uint8), []  # of keeping each pixel in view
    for row in sorted(findings, key=lambda row: row["kind"] != "string"):
        box = RotatedBox(*(row[name] for name in RotatedBox._fields))
        points = np.rint(corners(box) * zoom).astype(np.int32)
        if whole := row["kind"] == "string":
            text, colour = (
                f"{row['string']}: {row['verdict'] or row['status']}",
                _STRINGS[row["status"]],
            )
            score = row["verdict_score"] if row["status"] == DEFECTIVE else None
        else:
            text, colour, score = row["class"], _DEFECT, row["score"]
        cv2.polylines(picture, [points], True, colour, line + whole, cv2.LINE_AA)
        cv2.fillPoly(worth, [points], 1 if whole else _PRECIOUS)
        corner = min(points, key=sum if whole else lambda point: point[1] - point[0])
        tags.append((text if score is None else f"{text} {score:.0%}", corner, colour))
    places = []
    for text, corner, colour in tags:
        long, high = _extent(text, size)
        left, top = _clear_place(worth, corner, long, high)
        worth[top : top + high, left : left + long] = _PRECIOUS
        nearest = np.clip(corner, (left, top), (left + long, top + high))
        cv2.line(picture, corner.tolist(), nearest.tolist(), colour, 1, cv2.LINE_AA)
        places.append((left, top))
    for (text, _, colour), place in zip(tags, places, strict=True):
        tag(picture, text, place, colour, size)
    return picture


def tag(picture: Pixels, text: str, place: tuple[int, int], colour: Colour, size: int) -> None:
    """Black on a colour, from its top left corner."""
    (left, top), (long, high) = place, _extent(text, size)
    picture[top : top + high, left : left + long] = colour
    cv2.putText(picture, text, (left + 3, top + size), (0, 0, 0), _font(), size, _WEIGHT)


def _font() -> cv2.FontFace:
    return cv2.FontFace("sans")


def _extent(text: str, size: int) -> tuple[int, int]:
    long = cv2.getTextSize((0, 0), text, (0, 0), _font(), size, _WEIGHT)[2]
    return long + 6, round(1.35 * size)


def _clear_place(worth: np.ndarray, corner: np.ndarray, long: int, high: int) -> tuple[int, int]:
    """For a tag: near the corner, inside the picture, and where it hides least."""
    (x, y), (height, width) = corner.tolist(), worth.shape

    def cost(place: tuple[int, int]) -> float:
        left, top = place
        away = math.hypot(max(left - x, 0, x - left - long), top + high - y) / high
        return 8 * cv2.mean(worth[top : top + high, left : left + long])[0] + away

    lefts = [x + step * high for step in (0, 1, 2, 4)] + [x - long - s * high for s in (1, 3)]
    tops = [y + step * high for step in (-1, 0, -2, 1, -3, 2, -5, 4)]
    inside = (
        (max(0, min(left, width - long)), max(0, min(top, height - high)))
        for left in lefts
        for top in tops
    )
    return min(inside, key=cost)


def as_jpeg(picture: Pixels) -> bytes:
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
