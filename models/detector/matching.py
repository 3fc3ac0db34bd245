"""Which detections are right, by COCO's rules, for upright boxes, rotated boxes and masks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pycocotools import mask as rle
from pycocotools.cocoeval import COCOeval

from insulab.datasets.geometry import corners
from insulab.datasets.sample import IGNORE, Photo, Region, RotatedBox
from insulab.models.detector.detecting import Detection
from insulab.models.ops.iou import rotated_iou, shares_inside

SHAPES = ("box", "rotated", "mask")
THRESHOLDS = np.linspace(0.5, 0.95, 10)
WRONG, IGNORED = -1, -2

_NOTHING = [0.0] * 6  # a polygon without area
_MOST = 100  # detections of a class in a photo


@dataclass(frozen=True)
class Matches:
    """One class in one photo."""

    photo: str
    group: str
    label: str
    objects: list[RotatedBox]
    outlined: int  # how many of the objects count for masks
    boxes: list[RotatedBox]  # of the detections, likeliest first
    scores: NDArray[np.float64]
    found: dict[str, NDArray[np.int64]]  # (thresholds, detections): an object, WRONG or IGNORED


def match(photo: Photo, detections: Sequence[Detection], classes: Sequence[str]) -> list[Matches]:
    return [_match_class(photo, detections, name) for name in classes]


def _match_class(photo: Photo, detections: Sequence[Detection], name: str) -> Matches:
    objects = [r for r in photo.regions if r.label == name and not r.crowd]
    truth = objects + [r for r in photo.regions if r.crowd and r.label in (name, IGNORE)]
    own = sorted((d for d in detections if d.region.label == name), key=lambda d: -d.score)[:_MOST]
    regions, found = [one.region for one in own], {}
    for shape in SHAPES:
        # An object without an outline says nothing of the mask that lies on it.
        loose = [r.crowd or (shape == "mask" and not r.outline) for r in truth]
        found[shape] = _assign(_overlaps(shape, regions, truth, loose, photo), loose)
    return Matches(
        photo=photo.name,
        group=photo.group or photo.name,
        label=name,
        objects=[region.box for region in objects],
        outlined=sum(bool(region.outline) for region in objects),
        boxes=[region.box for region in regions],
        scores=np.array([one.score for one in own]),
        found=found,
    )


def _overlaps(
    shape: str, found: list[Region], truth: list[Region], loose: list[bool], photo: Photo
) -> NDArray[np.float64]:
    """IoUs; with a loose area, the share of the detection that lies in it."""
    if not found or not truth:
        return np.zeros((len(found), len(truth)))
    if shape == "rotated":
        ours, theirs = (torch.tensor([r.box for r in side]).double() for side in (found, truth))
        return np.where(loose, shares_inside(ours, theirs), rotated_iou(ours, theirs))
    if shape == "mask":  # a label without an outline fills its box; a detection is then empty
        truth = [replace(r, outline=r.outline or (corners(r.box),)) for r in truth]
    sides: list[Any] = [
        [_xywh(r) if shape == "box" else _encoded(r, photo) for r in side]
        for side in (found, truth)
    ]
    return np.asarray(rle.iou(sides[0], sides[1], list(map(int, loose))))


def _xywh(region: Region) -> list[float]:
    left, top, right, bottom = region.bounds
    return [left, top, right - left, bottom - top]


def _encoded(region: Region, photo: Photo) -> Any:
    # pycocotools walks the whole outline, and crashes on the vast one of a diverged model.
    far = 2 * (photo.width + photo.height)
    polygons: Any = [p.clip(-far, far).ravel().tolist() for p in region.outline] or [_NOTHING]
    return rle.merge(rle.frPyObjects(polygons, photo.height, photo.width))


def _assign(overlaps: NDArray[np.float64], loose: list[bool]) -> NDArray[np.int64]:
    """pycocotools' own matching, on our overlaps."""
    count = len(overlaps)
    if not overlaps.size:
        return np.full((len(THRESHOLDS), count), WRONG)
    judge: Any = COCOeval(iouType="bbox")
    judge.params.iouThrs, judge.ious = THRESHOLDS, {(0, 0): overlaps}
    judge._gts[0, 0] = [
        {"id": i + 1, "area": 1, "ignore": area, "iscrowd": area} for i, area in enumerate(loose)
    ]
    judge._dts[0, 0] = [{"id": i + 1, "area": 1, "score": -i} for i in range(count)]
    result = judge.evaluateImg(0, 0, (0, 2), count)
    return np.where(result["dtIgnore"], IGNORED, result["dtMatches"].astype(int) - 1)
