"""The `data` section of a study."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from insulab.settings import Settings

FormatName = Literal[
    "coco", "labelme", "voc", "yolo", "dota", "supervisely", "parquet", "class-folders"
]


class DataSettings(Settings):
    path: str | None = None
    """The folder of photos and labels, on disk or as s3://bucket/prefix."""

    synthetic: int | None = Field(default=None, ge=3)
    """How many synthetic photos to make when there is no path."""

    format: FormatName | None = None
    """The label format. Needed only for a folder that can be read in two ways."""

    class_map: dict[str, str] = Field(default_factory=dict)
    """New names for classes, as in {cracked: broken}. Classes with one new name merge."""

    strings: tuple[str, ...] | None = None
    """The classes that outline a whole insulator string. By default, found by their names."""

    defects: tuple[str, ...] | None = None
    """The defect classes, gravest first. By default all other classes, alphabetically."""

    normal: str | None = None
    """The class of a sound string. By default, found by its name."""

    val_share: float = Field(default=0.15, gt=0, lt=1)
    """The share of photos for validation, when the data has no such split."""

    test_share: float = Field(default=0.15, gt=0, lt=1)
    """The share of photos for the test, when the data has no such split."""

    group_by_folder: bool = False
    """Keep the photos of one folder, such as a tower's or a flight's, in one split."""

    group_pattern: str | None = None
    """A regular expression. Photos whose paths give the same match stay in one split."""

    copy_likeness: float = Field(default=0.95, ge=0.9, le=1)
    """How alike two pictures must be to count as copies. At 1, only identical files do."""

    label_frame: Literal["shown", "stored"] | None = None
    """Whether labels were drawn after EXIF rotation (shown) or before. By default, worked out."""

    scale: tuple[float, float] | None = None
    """The readings of 16-bit and float frames that become black and white. By default, measured."""

    @field_validator("group_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave no photos to train on")
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValueError("scale is [low, high], with low below high")
        return self
