"""A photo as a caller of a trained model may give it."""

from os import PathLike

import numpy as np

from insulab.datasets.photos import open_photo
from insulab.datasets.sample import Pixels
from insulab.errors import InputError

PhotoLike = Pixels | str | PathLike[str]  # RGB pixels, or a file on disk or S3


def as_pixels(photo: PhotoLike, scale: tuple[float, float] | None) -> Pixels:
    if isinstance(photo, str | PathLike):
        return open_photo(photo, scale)
    pixels = np.asarray(photo)
    if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.dtype != np.uint8 or not pixels.size:
        raise InputError(
            "A photo must be uint8 RGB, shaped (height, width, 3), "
            f"and this one is {pixels.dtype}, shaped {pixels.shape}."
        )
    return pixels
