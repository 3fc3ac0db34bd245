"""Writing a data set again in another format, photos included."""

import io
import posixpath
from collections.abc import Iterator
from typing import Literal

from PIL import Image

from insulab.datasets import writers
from insulab.datasets.formats import names
from insulab.datasets.groups import by_group
from insulab.datasets.photos import decode, orientation_of, read_bytes
from insulab.datasets.sample import Dataset, Photo
from insulab.errors import InputError
from insulab.progress import bar
from insulab.store.files import Folder, open_folder

Target = Literal["coco", "labelme", "yolo"]

_WRITERS = {"coco": writers.coco, "labelme": writers.labelme, "yolo": writers.yolo}


def require_outside(place: Folder, root: str) -> None:
    """Refuse to write into a data set, which would change it."""
    if place.lies_in(open_folder(root)):
        raise InputError(f"{place} is inside the data set {root}. Choose a place outside it.")


def convert(dataset: Dataset, out: Folder, target: Target) -> list[str]:
    """Fill an empty folder, and return notes on what the format cannot hold."""
    require_outside(out, dataset.root)
    if out.list():
        raise InputError(
            f"{out} is not empty. Choose a new folder, so that nothing is overwritten."
        )
    paths: dict[str, str] = {}
    taken: set[str] = set()
    drawn = any(photo.regions for photo in dataset.photos)
    with bar("convert", len(dataset.photos)) as progress:
        for photo in dataset.photos:
            content, suffix = _upright(read_bytes(dataset, photo), photo.name)
            path = wanted = _path(photo, target, drawn)
            while names.fold(path) in taken:  # a.jpg and a.png would share a label file
                path = f"{wanted}-{len(taken)}" if path == wanted else f"{path}-"
            taken.add(names.fold(path))
            paths[photo.name] = path + suffix
            out.write(paths[photo.name], content)
            progress.advance()
    for name, content in _WRITERS[target](dataset, paths):
        out.write(name, content)
    return list(_losses(dataset, target))


def _path(photo: Photo, target: Target, drawn: bool) -> str:
    """Where the photo goes, without a suffix."""
    base = posixpath.basename(photo.name)
    base = base.replace(".parquet#", "-") if ".parquet#" in base else posixpath.splitext(base)[0]
    split = photo.split or ""
    if target == "yolo" and photo.label is not None and not drawn:
        # A class name must stay one folder, and a visible one.
        folder = "".join(c if c.isalnum() or c in " _-" else f"%{ord(c):02X}" for c in photo.label)
        return posixpath.join(split, folder, base)
    top = "" if target == "labelme" else "images"
    return posixpath.join(top, split, *names.telling_folders(photo.name), base)


def _upright(content: bytes, name: str) -> tuple[bytes, str]:
    """The photo's own bytes, unless EXIF turns it: many trainers ignore that tag."""
    with Image.open(io.BytesIO(content)) as image:
        if orientation_of(image) == 1:
            kind = ".jpg" if image.format in ("JPEG", "MPO") else f".{image.format}".lower()
            suffix = posixpath.splitext(name)[1]
            return content, suffix if suffix.lower() in names.PHOTO_SUFFIXES else kind
    values = decode(content).values
    kind = "png" if values.ndim == 3 else "tiff"
    lossless = io.BytesIO()
    Image.fromarray(values).save(lossless, kind)
    return lossless.getvalue(), f".{kind}"


def _losses(dataset: Dataset, target: Target) -> Iterator[str]:
    regions = [region for photo in dataset.photos for region in photo.regions]
    if target != "coco" and any(region.outline for region in regions):
        yield "An object with an outline keeps only that; its box will be the outline's own."
    if target != "coco" and regions and any(photo.label is not None for photo in dataset.photos):
        yield "Only COCO keeps the class of a whole photo beside its objects."
    if target != "coco" and dataset.synthetic:
        yield "Only COCO records that these photos are synthetic."
    if target == "yolo":
        if crowds := sum(region.crowd for region in regions):
            yield f"YOLO has no crowds or areas to ignore, so {crowds:,} were left out."
        if len(by_group(dataset.photos)) < len(dataset.photos):
            yield "YOLO has no groups. Copies will be found again, but towers and flights will not."
