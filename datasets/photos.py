"""From a photo's bytes, wherever they are, to upright RGB pixels."""

import hashlib
import io
import struct
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from insulab.datasets import limits
from insulab.datasets.sample import Dataset, Photo, Pixels, Source
from insulab.datasets.sources import read_source
from insulab.errors import InputError
from insulab.store.cache import cached
from insulab.store.files import Folder, open_folder, read_file

# Pillow's own limit warns about the frames of a 100-megapixel survey camera.
Image.MAX_IMAGE_PIXELS = limits.PHOTO_PIXELS

_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP")  # MPO opens as JPEG
_TOO_LARGE = f"more than {limits.PHOTO_PIXELS:,} pixels. Cut it into smaller photos."
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Frame(NamedTuple):
    values: Pixels | NDArray[np.float32]  # upright: RGB, or (height, width) raw readings
    orientation: int  # the EXIF orientation that was applied, 1 to 8


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def orientation_of(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in _UPRIGHT else 1


def decode(content: bytes) -> Frame:
    """Decode every pixel, or raise a ValueError that says why not."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > limits.PHOTO_PIXELS:
            raise Image.DecompressionBombError
        orientation = orientation_of(image)
        image.load()
        # Pillow turns a TIFF as it loads it, and then drops the tag.
        turn = _UPRIGHT.get(orientation_of(image))
        return Frame(_values(image if turn is None else image.transpose(turn)), orientation)
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise ValueError("not a JPEG, PNG, TIFF, WebP or BMP photo. Replace it.") from None
    except (OSError, EOFError, SyntaxError, ValueError, struct.error) as error:
        raise ValueError(f"the photo is damaged ({error}). Copy it again, or remove it.") from None


def decode_mask(content: bytes) -> NDArray[np.bool_]:
    """A mask that a label file holds as a picture: all that is neither black nor transparent."""
    return np.asarray(np.atleast_3d(decode(content).values).any(axis=2))


def _values(image: Image.Image) -> Pixels | NDArray[np.float32]:
    if image.mode == "F" or image.mode.startswith("I"):
        return np.array(image, np.float32)
    if image.has_transparency_data:
        # The colours under transparent pixels are arbitrary, and nobody who labelled saw them.
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"), np.uint8)


def to_grey(readings: NDArray[np.generic], scale: tuple[float, float]) -> NDArray[np.uint8]:
    """Raw readings from black to white. A missing reading is black.

    A few hot spots set the top of the scale. The square root leaves grey levels for the cool
    frames, which a straight line would turn almost black.
    """
    low, high = scale
    shares = (np.asarray(readings, np.float32) - low) / ((high - low) or 1)
    return np.asarray(np.rint(np.sqrt(np.nan_to_num(shares).clip(0, 1)) * 255), np.uint8)


def read_bytes(dataset: Dataset, photo: Photo) -> bytes:
    """The photo as it is stored. A node fetches a remote photo once."""
    folder, source = open_folder(dataset.root), photo.source or Source(photo.name, "")

    def fetch() -> bytes:
        with suppress(FileNotFoundError, ValueError):
            if digest_of(content := read_source(folder, source)) == photo.digest:
                return content
        raise InputError(
            f"{photo.name} in {dataset.root} has changed or gone since the data was checked. "
            "Put it back, or start a run under a new name."
        )

    return once_per_node(folder, source, photo.digest, fetch)


def once_per_node(folder: Folder, source: Source, digest: str, fetch: Callable[[], bytes]) -> bytes:
    if folder.local or source.in_parquet:  # a Parquet file is cached whole
        return fetch()
    return bytes(cached(f"photo/{digest}", fetch))


def read_pixels(dataset: Dataset, photo: Photo) -> Pixels:
    """The photo as it is shown. Of the data set, only the root and the scale are used."""
    return in_colour(decode(read_bytes(dataset, photo)), dataset.scale, photo.name)


def open_photo(location: str | PathLike[str], scale: tuple[float, float] | None) -> Pixels:
    """As `read_pixels`, for a file that belongs to no data set."""
    try:
        frame = decode(read_file(location))
    except FileNotFoundError:
        raise InputError(f"There is no photo at {location}.") from None
    except ValueError as error:
        raise InputError(f"{location}: {error}") from None
    return in_colour(frame, scale, str(location))


def in_colour(frame: Frame, scale: tuple[float, float] | None, name: str) -> Pixels:
    if frame.values.ndim == 3:
        return np.asarray(frame.values, np.uint8)
    if scale is None:
        raise InputError(
            f"{name} holds raw readings, and no training frame gives them a scale. "
            "Set data.scale to the readings that mean black and white."
        )
    return np.repeat(to_grey(frame.values, scale)[..., None], 3, axis=2)
