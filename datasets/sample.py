"""The one sample type that every reader yields.

Coordinates are pixels of the photo as it is shown (after its EXIF orientation), with x to the
right, y down, and (0, 0) at the outer corner of the first pixel.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Split = Literal["train", "val", "test"]
Polygon = NDArray[np.float32]  # (corners, 2)
Pixels = NDArray[np.uint8]  # (height, width, 3), RGB

SPLITS: tuple[Split, ...] = ("train", "val", "test")
IGNORE = "__ignore__"  # the label of an area to ignore that belongs to no class


class RotatedBox(NamedTuple):
    """As torchvision's CXCYWHR: the angle is in degrees, counter-clockwise on the screen."""

    cx: float
    cy: float
    w: float
    h: float
    angle: float = 0.0

    def grown(self, factor: float) -> "RotatedBox":
        return self._replace(w=self.w * factor, h=self.h * factor)


@dataclass(frozen=True, slots=True, eq=False)
class Region:
    """One labelled object."""

    label: str
    bounds: tuple[float, float, float, float]  # upright: left, top, right, bottom
    box: RotatedBox  # the given rotated box, else the tightest around the outline, else `bounds`
    outline: tuple[Polygon, ...] = ()  # empty when only a box is known
    crowd: bool = False  # a crowd or an area to ignore: neither an object nor background


class Source(NamedTuple):
    """Where a photo's bytes are: in a photo file, a Labelme file, or a row of a Parquet file."""

    file: str  # below the root
    version: str  # changes when the file does
    row_group: int = 0
    row: int = 0

    @property
    def in_parquet(self) -> bool:
        return self.file.lower().endswith(".parquet")


@dataclass(frozen=True, slots=True, eq=False)
class Photo:
    name: str  # unique in its data set; the path below the root, where the photo is a file
    width: int
    height: int
    digest: str  # of the photo's bytes
    regions: tuple[Region, ...] = ()
    label: str | None = None  # the class of the whole photo, as in class folders
    split: Split | None = None
    group: str | None = None  # photos of one group never part ways across splits
    signature: bytes = b""  # alike for copies of one picture
    readings: tuple[float, float] | None = None  # lowest and highest, in a 16-bit or float frame
    source: Source | None = None  # None: the file called `name`


@dataclass(frozen=True, slots=True)
class Classes:
    """What each class name means."""

    strings: tuple[str, ...]  # regions that outline a whole insulator string
    defects: tuple[str, ...]  # gravest first: a string that holds two takes the earlier one
    normal: str = "normal"


@dataclass(frozen=True, eq=False)
class Dataset:
    root: str  # a folder or s3://...
    photos: tuple[Photo, ...]
    classes: Classes
    synthetic: bool = False
    notes: tuple[str, ...] = field(default=())  # what the summary and the report must say
    scale: tuple[float, float] | None = None  # the raw readings that become black and white

    def only(self, splits: Iterable[Split]) -> Self:
        """The same data set, with no trace of the other splits."""
        wanted = set(splits)
        return replace(self, photos=tuple(p for p in self.photos if p.split in wanted))
