"""A detector's hits and mistakes one by one, for the record and the report's gallery."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from insulab.datasets.geometry import corners
from insulab.datasets.patches import straighten
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import Dataset, RotatedBox
from insulab.models.detector.matching import IGNORED
from insulab.models.detector.scoring import Results

BACKGROUND = "(background)"

_OF_EACH_KIND = 6
_SIDE = 128

Row = dict[str, Any]


def prediction_rows(results: Results, thresholds: Mapping[str, float], split: str) -> list[Row]:
    """One for each detection, and one without a score for each object that none has found."""
    rows = []
    for photo in results.photos:
        own: list[Row] = []
        for one in photo:
            name, found = one.label, one.found["box"][0].tolist()
            for box, score, target in zip(one.boxes, one.scores.tolist(), found, strict=True):
                if target != IGNORED:
                    label = name if target >= 0 else BACKGROUND
                    predicted = name if score >= thresholds[name] else BACKGROUND
                    own.append(_row(box, label, predicted, {name: score}))
            missed = (box for index, box in enumerate(one.objects) if index not in found)
            own += [_row(box, name, BACKGROUND, {}) for box in missed]
        place = {"split": split, "photo": photo[0].photo}
        rows += [{**place, "item": item, **row} for item, row in enumerate(own)]
    return rows


def gallery(rows: Sequence[Row], dataset: Dataset) -> list[tuple[Row, bytes]]:
    """The surest false alarms, and the largest objects that were missed."""
    wrong = [row for row in rows if row["label"] != row["predicted"]]
    alarms = sorted((r for r in wrong if r["label"] == BACKGROUND), key=_score, reverse=True)
    misses = [row for row in wrong if row["label"] != BACKGROUND]
    misses.sort(key=lambda row: (_score(row), -row["box"][2] * row["box"][3]))
    photos, pictures = {photo.name: photo for photo in dataset.photos}, []
    for row in (*alarms[:_OF_EACH_KIND], *misses[:_OF_EACH_KIND]):
        box = RotatedBox(*row["box"])
        side = max(_SIDE / 2, box.w, box.h)
        around = RotatedBox(box.cx, box.cy, side, side)
        strip = straighten(read_pixels(dataset, photos[row["photo"]]), around, _SIDE)
        picture = np.ascontiguousarray(strip.pixels[..., ::-1])
        points = (corners(box) - around[:2]) * strip.length / side + len(picture) / 2
        cv2.polylines(picture, [np.rint(points).astype(np.int32)], True, (0, 255, 255))
        caption = {name: row[name] for name in ("photo", "item", "label", "predicted")}
        pictures.append(
            (caption | {"score": _score(row)}, cv2.imencode(".jpg", picture)[1].tobytes())
        )
    return pictures


def _row(box: RotatedBox, label: str, predicted: str, scores: dict[str, float]) -> Row:
    return {"box": list(box), "label": label, "predicted": predicted, "scores": scores}


def _score(row: Row) -> float:
    return float(max(row["scores"].values(), default=0))
