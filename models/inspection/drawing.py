"""Findings, drawn on their picture."""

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


def shrunk(pixels: Pixels, longest: int) -> tuple[Pixels, float]:
    """A copy that is no longer than that, and its scale."""
    height, width, _ = pixels.shape
    zoom = min(1.0, longest / max(height, width))
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8), zoom


def annotated(pixels: Pixels, findings: Sequence[Row], longest: int = _LONGEST) -> Pixels:
    picture, zoom = shrunk(pixels, longest)
    side = max(picture.shape)
    line, size, tags = max(1, round(side / 700)), max(11, round(side / 75)), []
    for row in findings:
        points = corners(RotatedBox(*(row[name] for name in RotatedBox._fields))) * zoom
        if row["kind"] == "string":
            text, score = (
                f"{row['string']}: {row['verdict'] or row['status']}",
                row["verdict_score"],
            )
            colour, thickness, corner = _STRINGS[row["status"]], line + 1, min(points, key=sum)
        else:
            text, score, colour, thickness = row["class"], row["score"], _DEFECT, line
            corner = min(points, key=lambda point: point[1])
        cv2.polylines(
            picture, [np.rint(points).astype(np.int32)], True, colour, thickness, cv2.LINE_AA
        )
        tags.append((text if score is None else f"{text} {score:.0%}", corner, colour))
    taken: list[tuple[int, int, int, int]] = []
    for text, (x, y), colour in tags:
        tag(picture, text, int(x), int(y), colour, size, taken)
    return picture


def tag(
    picture: Pixels,
    text: str,
    x: int,
    y: int,
    colour: Colour,
    size: int,
    taken: list[tuple[int, int, int, int]],
) -> None:
    """Write above a point: inside the picture, and if it can be, clear of the places `taken`."""
    font, (height, width, _) = cv2.FontFace("sans"), picture.shape
    long, high = cv2.getTextSize((0, 0), text, (0, 0), font, size)[2] + 6, round(1.35 * size)
    left = max(0, min(x, width - long))
    tops = [max(0, min(y - high + step * high, height - high)) for step in (0, -1, -2, 1, 2, -3, 3)]

    def covers(top: int) -> int:
        return sum(
            left < right and start < left + long and top < bottom and upper < top + high
            for start, upper, right, bottom in taken
        )

    top = min(tops, key=covers)
    taken.append((left, top, left + long, top + high))
    picture[top : top + high, left : left + long] = colour
    cv2.putText(picture, text, (left + 3, top + size), (0, 0, 0), font, size)


def as_jpeg(picture: Pixels) -> bytes:
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
