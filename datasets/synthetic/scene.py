"""Compose a daylight scene: a cluttered background, strings, and the light."""

from collections.abc import Iterator

import cv2
import numpy as np

from insulab.datasets.sample import Pixels
from insulab.datasets.synthetic.layout import Scene, deal, paste, places
from insulab.datasets.synthetic.string import DEFECTS, draw_string

SIZE = (512, 384)

# Sky, overcast, forest, meadow, soil.
_GROUNDS = np.array(
    [(135, 175, 220), (190, 195, 200), (55, 90, 55), (115, 145, 80), (145, 120, 90)]
)


def scenes(seed: int) -> Iterator[Scene]:
    """An endless run of scenes."""
    rng = np.random.default_rng(seed)
    defects = deal(rng, (None, *DEFECTS) * 2)
    grain = rng.integers(0, 9, (2 * SIZE[1], SIZE[0], 3), dtype=np.uint8)
    while True:
        pixels = _background(rng)
        outlines = []
        for box in places(rng, SIZE, widths=(40, 58), aspects=(2.5, 6)):
            length, width = box.size
            outlines += paste(pixels, draw_string(rng, length / width, next(defects)), box)
        row = rng.integers(SIZE[1])
        lit = cv2.add(_light(rng, pixels), grain[row : row + SIZE[1]])
        yield Scene(np.asarray(lit, np.uint8), outlines)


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


def _light(rng: np.random.Generator, pixels: Pixels) -> Pixels:
    """Exposure, a colour cast and haze."""
    gain = rng.uniform(0.65, 1.15) * rng.uniform(0.92, 1.08, 3)
    tones = np.column_stack([np.diag(gain), np.full(3, rng.uniform(0, 25))])
    return np.asarray(cv2.transform(pixels, tones), np.uint8)
