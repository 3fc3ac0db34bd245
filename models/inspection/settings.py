"""What an inspection can be asked for."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from insulab.errors import InputError
from insulab.models.settings import Precision
from insulab.settings import Settings


class Options(Settings):
    detector: str | None = None
    """The bundle that finds strings."""
    classifier: str | None = None
    """The bundle that judges them."""
    boxes: str | None = None
    """A COCO results file, in the detector's place."""
    ids: str | None = None
    """The COCO labels that say what its image and category ids mean."""
    least_score: float = Field(0.5, ge=0, le=1)
    """Of the boxes in that file. A bundle has thresholds of its own."""
    detail: int | None = Field(None, ge=0)
    """In place of the detector's `model.detail`."""
    precision: Precision = "auto"
    least_thickness: float = Field(16, ge=2)
    """In pixels. A thinner string cannot be assessed."""
    most_blur: float = Field(0.06, gt=0)
    """In thicknesses. Nor can a string that is blurred more."""
    keep: Literal["all", "defective", "none"] | None = None
    """Which pictures are written. By default all photos, and a video's defective frames."""
    explain: bool = False
    every: int = Field(1, ge=1)
    """Inspect one frame of a video in this many."""
    live: bool = False
    """Play a video as a camera would give it."""
    mavlink: str | None = None

    @classmethod
    def given(cls, options: Mapping[str, Any]) -> Self:
        """None stands for the default."""
        stated = {
            name: fspath(value) if isinstance(value, PathLike) else value
            for name, value in options.items()
            if value is not None
        }
        try:
            return cls(**stated)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"--{str(first['loc'][0]).replace('_', '-')}: {first['msg']}."
            ) from None

    def check_for(self, video: bool, live: bool, spread: bool) -> None:
        """Refuse options that do not go together, or not with this kind of input."""
        for wrong, message in (
            (not (self.detector or self.classifier), "Give --detector, --classifier, or both."),
            (self.boxes and self.detector, "--boxes stands in for --detector. Give only one."),
            (self.ids and not self.boxes, "--ids explains the ids in --boxes. Give that too."),
            (
                "least_score" in self.model_fields_set and not self.boxes,
                "--least-score is for --boxes. A bundle has thresholds of its own.",
            ),
            (self.detail is not None and not self.detector, "--detail needs a --detector."),
            (self.explain and self.keep == "none", "--explain draws pictures. Change --keep."),
            (video and self.boxes, "--boxes is for photos. Give a video a --detector."),
            (video and spread, "Ray takes only photos. Leave out --address and --workers."),
            (not video and self.live, "--live plays a video file. Leave it out for photos."),
            (self.every > 1 and (live or not video), "--every is for a video that is not live."),
            (self.mavlink and not live, "--mavlink needs a camera, or a video with --live."),
        ):
            if wrong:
                raise InputError(message)
