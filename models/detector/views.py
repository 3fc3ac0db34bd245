"""Training views: a window on a photo at one of its levels, with the objects that it shows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from insulab.datasets.colours import random_colours, recoloured
from insulab.datasets.geometry import moved, rasterise, upright_box
from insulab.datasets.sample import Photo, Pixels, Region
from insulab.datasets.tiles import BEYOND, Level, levels, part_in
from insulab.models.detector.coder import decode
from insulab.models.detector.pyramid import MULTIPLE
from insulab.models.detector.settings import DetectorSettings
from insulab.models.detector.targets import MASK_FRAME, Targets

_MASK_SIDE = 56
_SMALLEST = 16  # long side, in pixels. A finer level teaches what is smaller.
_MISSES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4)  # how far each of an object's hints strays
_VIEWS_OF_A_CLASS = 8  # at most, in one photo at one level


class View(NamedTuple):
    photo: Photo
    level: Level
    aims: tuple[Region, ...]  # it shows one of these; with none, any place


def views_of(photo: Photo, classes: Sequence[str], settings: DetectorSettings) -> list[View]:
    """The overview. Then at each finer level: views of each class that is sought there, and one
    of any object or place, which teaches what is sound."""
    overview, *finer = levels(photo.width, photo.height, settings.size, settings.detail)
    views = [View(photo, overview, ())]
    objects = tuple(r for r in photo.regions if not r.crowd and r.label in classes)
    for level in finer:
        views.append(View(photo, level, objects))
        for name in classes:
            if own := tuple(r for r in objects if r.label == name and level.seeks(r.box)):
                views += [View(photo, level, own)] * min(
                    math.isqrt(4 * len(own)), _VIEWS_OF_A_CLASS
                )
    return views


def view_shape(photos: Sequence[Photo], size: int) -> tuple[int, int]:
    """The least width and height that hold every overview."""
    shares = np.max([np.divide((p.width, p.height), max(p.width, p.height)) for p in photos], 0)
    width, height = np.ceil(shares.clip(0.5) * size / MULTIPLE - 1e-9).astype(int) * MULTIPLE
    return int(width), int(height)


def aim(view: View, shape: tuple[int, int], rng: Generator, augment: bool) -> np.ndarray:
    """The 2x3 matrix from the photo to the view."""
    photo, size = view.photo, np.array(shape)
    axes = view.level.scale * np.eye(2)
    if augment:
        axes = axes * np.exp(rng.uniform(-0.3, 0.3)) * rng.choice([-1, 1], 2)
        if view.aims and rng.random() < 0.5:  # with the mirrors, this gives the quarter turns
            axes = axes[::-1]
    middle = np.array([photo.width, photo.height]) / 2
    centre = middle + rng.uniform(-1, 1, 2) * middle
    if view.aims:
        left, top, right, bottom = view.aims[rng.integers(len(view.aims))].bounds
        centre = rng.uniform((left, top), (right, bottom))
        centre += np.linalg.solve(axes, rng.uniform(-0.35, 0.35, 2) * size)
    # As little as can be of the view lies beyond the photo.
    room = np.maximum(0, middle - np.abs(np.linalg.solve(axes, size / 2)))
    centre = centre.clip(middle - room, middle + room)
    return np.column_stack([axes, size / 2 - axes @ centre])


def pixels_in(
    level: Pixels, view: View, matrix: np.ndarray, shape: tuple[int, int], rng: Generator | None
) -> Pixels:
    """`level` is the photo at the view's level. With a generator, the view is recoloured."""
    axes = matrix[:, :2] * np.divide((view.photo.width, view.photo.height), level.shape[1::-1])
    # OpenCV counts from the centre of the first pixel, and we from its corner.
    shift = matrix[:, 2] + axes @ (0.5, 0.5) - 0.5
    warped = cv2.warpAffine(level, np.column_stack([axes, shift]), shape, borderValue=BEYOND)
    pixels = np.asarray(warped, np.uint8)
    return recoloured(pixels, random_colours(rng)) if rng else pixels


def regions_in(view: View, matrix: np.ndarray, shape: tuple[int, int]) -> list[Region]:
    """An object that is too small or too hidden to learn is an area to ignore."""
    parts = (part_in(moved(region, matrix), *shape) for region in view.photo.regions)
    least = 0 if view.level.finest else _SMALLEST
    return [
        replace(p, crowd=p.crowd or max(p.box[2:4]) < least)
        for p in parts
        if p and min(p.box[2:4]) >= 0.5
    ]


def targets_of(
    regions: Sequence[Region], classes: Sequence[str], rotation: bool, rng: Generator
) -> Targets:
    objects = [region for region in regions if not region.crowd and region.label in classes]
    bounds = _rows([upright_box(region.bounds) for region in objects])
    boxes = _rows([region.box for region in objects]) if rotation else bounds
    masks = np.full((len(objects), _MASK_SIDE, _MASK_SIDE), -1, np.int8)
    for mask, region in zip(masks, objects, strict=True):
        if region.outline:
            box = region.box if rotation else upright_box(region.bounds)
            mask[:] = rasterise(region.outline, box.grown(MASK_FRAME), _MASK_SIDE)

    # A long box leaves its object after a small turn.
    slimness = boxes[:, 2:4].amin(1) / boxes[:, 2:4].amax(1)
    spread = torch.tensor([0.7, 0.7, 1, 1, 2 * rotation]).repeat(len(objects), 1)
    spread[:, 4] *= slimness
    strays = torch.from_numpy(rng.standard_normal((len(objects), len(_MISSES), 5), np.float32))
    hints = decode(strays * torch.tensor(_MISSES)[:, None] * spread[:, None], boxes[:, None])
    labels = torch.tensor([1 + classes.index(region.label) for region in objects], dtype=torch.long)
    ignored = _rows([region.box for region in regions if region.crowd])
    return Targets(boxes, bounds, labels, torch.from_numpy(masks), hints, ignored)


def _rows(boxes: Sequence[Sequence[float]]) -> Tensor:
    return torch.tensor(boxes, dtype=torch.float32).reshape(-1, 5)
