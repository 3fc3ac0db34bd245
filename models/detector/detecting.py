"""Finding the objects in a whole photo: at each level, tile by tile, then merged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch

from insulab.datasets.geometry import bounds_of, corners, moved, outline_in
from insulab.datasets.sample import Pixels, Region, RotatedBox
from insulab.datasets.tiles import BEYOND, Level, Window, levels, overlap_for, windows
from insulab.models.detector.network import LEAST_SCORE, Network
from insulab.models.detector.pyramid import MULTIPLE
from insulab.models.detector.settings import DetectorSettings
from insulab.models.detector.targets import Found
from insulab.models.ops import rotated_nms

_TILE = 1024  # convolutions take any size, and larger tiles waste less on their overlap
_SAME = 0.25  # the IoU at which two tiles or levels have found one object
_SEAM = 2  # pixels


class Detection(NamedTuple):
    region: Region
    score: float


def detect(
    network: Network,
    settings: DetectorSettings,
    classes: Sequence[str],
    size: tuple[int, int],
    pixels_at: Callable[[Level], Pixels],
    least_score: float = LEAST_SCORE,
) -> list[Detection]:
    """The objects in a photo of this width and height, likeliest first."""
    device = next(network.buffers()).device
    # SSD's boxes are shares of its input, so it must be given the size that it learnt on.
    tile = settings.size if settings.kind == "ssd" else max(_TILE, settings.size)
    detections = []
    for level in levels(*size, settings.size, settings.detail):
        pixels = pixels_at(level)
        if settings.denoise:
            pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), settings.denoise))
        height, width, _ = pixels.shape
        for window in windows(width, height, tile, overlap_for(settings.size)):
            [found] = network.detect(_cut(pixels, window).to(device), least_score)
            back = np.diag(np.divide(size, (width, height))) @ np.c_[np.eye(2), window[:2]]
            for region, score in _regions(found, classes):
                whole = not _at_a_seam(region, window, width, height)
                if whole and level.seeks((region := moved(region, back)).box):
                    detections.append(Detection(_inside(region, *size), score))
    return merged([one for one in detections if _has_area(one.region)])


def merged(detections: Sequence[Detection]) -> list[Detection]:
    """Of those of one class that overlap, the likeliest."""
    boxes = torch.tensor([one.region.box for one in detections]).reshape(-1, 5)
    _, kinds = np.unique([one.region.label for one in detections], return_inverse=True)
    scores = torch.tensor([one.score for one in detections])
    return [detections[i] for i in rotated_nms(boxes, scores, _SAME, torch.from_numpy(kinds))]


def _cut(pixels: Pixels, window: Window) -> torch.Tensor:
    left, top, right, bottom = window
    below, beside = -(bottom - top) % MULTIPLE, -(right - left) % MULTIPLE
    tile = cv2.copyMakeBorder(
        pixels[top:bottom, left:right], 0, below, 0, beside, cv2.BORDER_CONSTANT, value=BEYOND
    )
    return torch.from_numpy(tile)[None]


def _regions(found: Found, classes: Sequence[str]) -> Iterator[tuple[Region, float]]:
    masks = None if found.masks is None else found.masks.cpu().numpy()
    columns = (found.boxes, found.bounds, found.frames, found.labels, found.scores)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for index, (box, bounds, frame, label, score) in enumerate(rows):
        if np.isfinite([box, bounds]).all():
            outline = () if masks is None else outline_in(masks[index], RotatedBox(*frame))
            upright = bounds_of(corners(RotatedBox(*bounds)))
            yield Region(classes[label - 1], upright, RotatedBox(*box), outline), score


def _at_a_seam(region: Region, window: Window, width: int, height: int) -> bool:
    """What a tile cuts through is whole in its neighbour, or at a coarser level."""
    left, top, right, bottom = window
    gaps = np.subtract(region.bounds, (0, 0, right - left, bottom - top)) * (1, 1, -1, -1)
    return bool(((gaps < _SEAM) & np.not_equal(window, (0, 0, width, height))).any())


def _inside(region: Region, width: int, height: int) -> Region:
    left, top, right, bottom = np.clip(region.bounds, 0, (width, height) * 2).tolist()
    return replace(region, bounds=(left, top, right, bottom))


def _has_area(region: Region) -> bool:
    left, top, right, bottom = region.bounds
    return left < right and top < bottom
