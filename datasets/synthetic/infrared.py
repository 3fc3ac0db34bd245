"""Scenes as a thermal camera shows them, with the four faults of the ARG-Mask RCNN paper.

They are drawn as heat, from 0 to 255, and coloured last. The faults are plain to see, so
these scenes show that a detector learns, and nothing of how well it would do on real ones.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from insulab.datasets.sample import Pixels
from insulab.datasets.synthetic.layout import Scene, deal, paste, places
from insulab.datasets.synthetic.string import WIDTH, Drawing, blob, disc_shape, outline_of

FAULTS = ("self-explosion", "low-value", "zero-value", "contamination")
SIZE = (320, 256)

_COLD, _AIR, _SOUND, _WARM, _HOT = 8, 70, 140, 205, 250
_EMPTY_EVERY = 20  # scenes


def scenes(seed: int) -> Iterator[Scene]:
    """An endless run of scenes."""
    rng = np.random.default_rng(seed)
    faults = deal(rng, (None, None, *FAULTS))
    while True:
        for empty in rng.permutation(_EMPTY_EVERY) == 0:
            heat, outlines = _background(rng), []
            for box in [] if empty else places(rng, SIZE, widths=(38, 46), aspects=(2.8, 4.5)):
                length, width = box.size
                outlines += paste(heat, _string(rng, length / width, next(faults)), box)
            seen = (heat + rng.normal(0, 2, heat.shape)).clip(0, 255).astype(np.uint8)
            colours = cv2.applyColorMap(seen, cv2.COLORMAP_INFERNO)
            yield Scene(np.asarray(cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), np.uint8), outlines)


def _background(rng: np.random.Generator) -> Pixels:
    """Cool air, behind steelwork and wires that are a little warmer."""
    coarse = rng.normal(_AIR + rng.uniform(-8, 8), 6, (8, 10)).astype(np.uint8)
    heat = cv2.resize(coarse, SIZE, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(3, 8)):
        start, end = (rng.uniform(-0.3, 1.3, (2, 2)) * SIZE).astype(int).tolist()
        cv2.line(heat, start, end, _AIR + rng.uniform(15, 40), int(rng.choice([1, 2, 5])))
    return np.asarray(cv2.GaussianBlur(heat, (0, 0), 1), np.uint8)


def _string(rng: np.random.Generator, aspect: float, fault: str | None) -> Drawing:
    pitch = int(rng.integers(32, 38))
    discs = int(aspect * WIDTH / pitch)
    x, y, shed, core = disc_shape(rng, pitch)
    disc = np.where(shed, 8 - 14 * x**2 - 8 * y**2, -15) + _SOUND + rng.uniform(-8, 8)
    heat = np.tile(disc, discs) + np.repeat(rng.uniform(-4, 4, discs), pitch)
    solid = np.tile(shed | core, discs)

    # Never the first or last disc: without it, a string would only look shorter.
    at = int(rng.integers(1, discs - 1))
    own, spot = np.s_[:, at * pitch : (at + 1) * pitch], np.zeros_like(solid)
    if fault == "self-explosion":
        spot[own], solid[own] = shed, core
    elif fault == "low-value":
        spot[own] = shed & (np.abs(y) < 0.45)
        heat[spot] = _HOT
    elif fault == "zero-value":
        spot[own] = shed
        heat[spot] = _COLD
    elif fault == "contamination":
        both = np.s_[:, at * pitch : (at + 2) * pitch]
        spot[both] = solid[both]
        for middle in (at + 0.5, at + 1.5):
            for row in (0.2, 0.8):
                centre, radii = (middle * pitch, row * WIDTH), (0.45 * pitch, 0.22 * WIDTH)
                patch = blob(rng, solid.astype(np.uint8), centre, radii) > 0
                heat[patch & spot] = _WARM + rng.uniform(-8, 8)

    mask = solid.astype(np.uint8) * np.uint8(255)
    marked = [(fault, outline_of(spot.astype(np.uint8)))] if fault else []
    return Drawing(heat.astype(np.uint8), mask, outline_of(mask), marked)
