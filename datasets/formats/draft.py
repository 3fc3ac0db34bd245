"""What a reader yields: labels as the file gives them, before the photo has been opened."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

from insulab.datasets.sample import Polygon, Source, Split

_FAR = 1e7  # pixels; no photo reaches this far


class Record(BaseModel):
    """A part of a label file. Keys that we do not use are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)  # 7 or "7" as an id


def points(values: ArrayLike) -> Polygon:
    """Pairs of x and y, from numbers or their text."""
    try:
        pairs = np.asarray(values, np.float64).reshape(-1, 2)
    except (TypeError, ValueError):
        raise ValueError("the coordinates are not pairs of numbers. Correct them.") from None
    if not (np.abs(pairs) < _FAR).all():
        raise ValueError("a coordinate is missing, infinite or huge. Correct it.")
    return pairs.astype(np.float32)


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """One object. At least one of `upright`, `rotated` and `outline` is given."""

    label: str
    upright: Polygon | None = None  # two opposite corners of an upright box, in any order
    rotated: Polygon | None = None  # the four corners of a rotated box
    outline: tuple[Polygon, ...] = ()
    crowd: bool = False


@dataclass(slots=True, eq=False)
class Draft:
    name: str
    source: Source
    file: str  # that holds the labels
    shapes: list[Shape] = field(default_factory=list)
    size: tuple[float, float] | None = None  # the photo's width and height, as the labels state it
    relative: bool = False  # coordinates are shares of the width and the height
    label: str | None = None
    split: Split | None = None
    group: str | None = None

    def state_size(self, width: float | None, height: float | None) -> None:
        """Tools write 0 for a size that they do not know."""
        self.size = (width, height) if width and height and min(width, height) > 0 else None
