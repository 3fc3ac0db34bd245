"""Draw one insulator string, lying flat on a canvas of its own, with at most one defect."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from insulab.datasets.sample import Pixels, Polygon

Mask = NDArray[np.uint8]  # 255 inside

DEFECTS = ("breakage", "pollution", "thunderstroke")
WIDTH = 72  # of a disc, and so of the canvas; a scene scales it down

# Brown, grey and white porcelain, green and blue glass, red rubber.
_GLAZES = np.array(
    [(125, 70, 50), (140, 145, 150), (195, 195, 190), (85, 160, 140), (85, 125, 175), (175, 75, 65)]
)


@dataclass(frozen=True)
class Drawing:
    pixels: Pixels
    mask: Mask
    outline: Polygon
    defects: list[tuple[str, Polygon]]


class DiscShape(NamedTuple):
    """One shed seen from the side, on its piece of the metal core."""

    x: NDArray[np.float64]  # along the string, from -1 to 1 over the shed
    y: NDArray[np.float64]  # across it
    shed: NDArray[np.bool_]
    core: NDArray[np.bool_]


def draw_string(rng: np.random.Generator, aspect: float, defect: str | None) -> Drawing:
    """A string about `aspect` times as long as it is wide."""
    pitch = int(rng.integers(22, 30))
    discs = round(aspect * WIDTH / pitch)
    disc, disc_mask = _disc(rng, pitch)
    pixels, mask = np.tile(disc, (1, discs, 1)), np.tile(disc_mask, (1, discs))
    # No two discs catch the light alike, so "one disc differs" is not yet a defect.
    light = np.repeat(rng.uniform(0.88, 1.12, discs), pitch).astype(np.float32)
    pixels *= light[:, None]

    marked = []
    if defect is not None:
        x = (int(rng.integers(discs)) + 0.5) * pitch
        sound = pixels.copy()
        marked = [(defect, outline_of(_PAINTERS[defect](rng, pixels, mask, x, pitch)))]
        # Each row keeps its mean colour. Else a linear model finds defects by adding up rows.
        pixels -= ((pixels - sound) * (mask > 0)[..., None]).mean(axis=1, keepdims=True)
    return Drawing(pixels.clip(0, 255).astype(np.uint8), mask, outline_of(mask), marked)


def disc_shape(rng: np.random.Generator, pitch: int) -> DiscShape:
    x = np.linspace(-1, 1, pitch)[None, :] / rng.uniform(0.8, 0.95)
    y = np.linspace(-1, 1, WIDTH)[:, None] * 1.01
    shed = np.abs(x) ** 2.5 + np.abs(y) ** 2.5 < 1
    return DiscShape(x, y, shed, np.abs(y) < rng.uniform(0.25, 0.4))


def _disc(rng: np.random.Generator, pitch: int) -> tuple[NDArray[np.float32], Mask]:
    """A glazed disc in daylight."""
    x, y, shed, core = disc_shape(rng, pitch)
    shine = np.exp(-((y - rng.uniform(-0.5, 0.5)) ** 2) / 0.1 - (x + 0.3) ** 2 / 0.3)
    shading = 1 - 0.3 * y**2 - 0.25 * x * rng.choice([-1, 1]) - 0.15 * x**2
    glaze = rng.choice(_GLAZES) + rng.normal(0, 10, 3)
    shed_pixels = shading[..., None] * glaze + rng.uniform(15, 55) * shine[..., None]
    core_pixels = (rng.uniform(60, 110) * (1 - 3 * y**2))[..., None]
    # Glaze mirrors its surroundings, in bands along the string.
    bands = rng.normal(0, 14, (8, 1, 1)) + rng.normal(0, 7, (8, 1, 3))
    pixels = np.where(shed[..., None], shed_pixels, core_pixels) + cv2.resize(bands, (1, WIDTH))
    return pixels.astype(np.float32), ((shed | core) * 255).astype(np.uint8)


def blob(
    rng: np.random.Generator, like: Mask, centre: tuple[float, float], radii: tuple[float, float]
) -> Mask:
    """A ragged spot."""
    turn = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    reach = rng.uniform(0.75, 1.15, (len(turn), 1))
    corners = centre + reach * radii * np.stack([np.cos(turn), np.sin(turn)], axis=1)
    spot = np.zeros_like(like)
    cv2.fillPoly(spot, [corners.round().astype(np.int32)], 255)
    return spot


def _paint(
    pixels: NDArray[np.float32], spot: Mask, colour: NDArray[np.float64], blur: float
) -> None:
    cover = cv2.GaussianBlur(spot, (0, 0), blur)
    at = cover > 0
    pixels[at] += (cover[at, None] / 255) * (colour - pixels[at])


def _chip(
    rng: np.random.Generator, pixels: NDArray[np.float32], mask: Mask, x: float, pitch: int
) -> Mask:
    """Break off one side of a shed, which bares the pale body under the glaze."""
    rim, inwards = ((0, 1), (WIDTH, -1))[rng.integers(2)]
    depth = rng.uniform(0.24, 0.3) * WIDTH
    shed = np.zeros_like(mask)
    columns = slice(round(x - pitch / 2), round(x + pitch / 2))
    shed[:, columns] = mask[:, columns]
    gone = shed & blob(rng, mask, (x, rim), (1.2 * pitch, depth))
    bared = shed & blob(rng, mask, (x, rim + inwards * depth), (0.8 * pitch, 0.19 * WIDTH))
    _paint(pixels, bared, np.array([245, 235, 210]) * rng.uniform(0.9, 1.05), blur=0.6)
    mask &= ~gone
    return gone | bared


def _grime(
    rng: np.random.Generator, pixels: NDArray[np.float32], mask: Mask, x: float, pitch: int
) -> Mask:
    """A mottled crust of dust and algae over about two sheds."""
    centre = (x, rng.uniform(0.35, 0.65) * WIDTH)
    spot = mask & blob(rng, mask, centre, (rng.uniform(0.9, 1.2) * pitch, 0.42 * WIDTH))
    _paint(pixels, spot, np.array([150, 130, 60]) + rng.normal(0, 8, 3), blur=1.5)
    grain = cv2.resize(rng.random((WIDTH // 4, mask.shape[1] // 4)), mask.shape[::-1])
    _paint(pixels, spot * (grain > 0.58), np.array([70.0, 65, 30]), blur=0.6)
    return spot


def _burn(
    rng: np.random.Generator, pixels: NDArray[np.float32], mask: Mask, x: float, pitch: int
) -> Mask:
    """Soot around the bright scar where an arc melted the glaze."""
    centre = (x, rng.uniform(0.3, 0.7) * WIDTH)
    radius = rng.uniform(0.26, 0.33) * WIDTH
    soot = mask & blob(rng, mask, centre, (radius, radius))
    _paint(pixels, soot, np.full(3, rng.uniform(8, 25)), blur=1.5)
    scar = blob(rng, mask, centre, (0.25 * radius, 0.4 * radius))
    _paint(pixels, scar, np.array([235.0, 230, 235]), blur=0.8)
    return soot


_PAINTERS = dict(zip(DEFECTS, (_chip, _grime, _burn), strict=True))


def outline_of(mask: Mask) -> Polygon:
    """The border of a mask's largest piece, to within a pixel."""
    pieces, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = cv2.approxPolyDP(max(pieces, key=cv2.contourArea), 1.0, closed=True)
    return np.asarray(corners[:, 0] + 0.5, np.float32)  # from indices to pixel centres
