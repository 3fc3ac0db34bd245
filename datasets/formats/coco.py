"""COCO: boxes, polygons, both forms of RLE, crowds, and Roboflow's layout."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from pycocotools import mask as rle
from pydantic import PositiveInt

from insulab.datasets import limits
from insulab.datasets.formats import names
from insulab.datasets.formats.draft import Draft, Record, Shape, points
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.parsing import parse_json
from insulab.datasets.geometry import corners, trace
from insulab.datasets.sample import Polygon, RotatedBox

_USUAL_NAME = re.compile(r"(.*/)?(instances_[^/]*|[^/]*\.coco)\.json", re.IGNORECASE)
_KEYS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[|"(category_id|file_name)"\s*:')
_BAD_COUNTS = "its mask's counts do not add up to its size. Export it again."


class _Category(Record):
    id: str
    name: str


class LabelFile(Record):
    images: list[Any]
    annotations: list[Any] | None = None
    categories: list[_Category]
    info: Any = None


class ImageEntry(Record):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None
    group: str | None = None
    photo_class: str | None = None


class _Rle(Record):
    size: tuple[PositiveInt, PositiveInt]
    counts: list[int] | str


class Annotation(Record):
    image_id: str
    category_id: str
    bbox: list[float] | None = None
    segmentation: list[list[float]] | list[float] | _Rle | None = None
    rotated_box: RotatedBox | None = None
    attributes: Any = None
    iscrowd: bool | None = False


def label_files(listing: Listing) -> list[str]:
    return [
        name
        for name in listing.ending(".json")
        if not names.stem(name).startswith("captions_")
        and (
            _USUAL_NAME.fullmatch(name)
            or _KEYS.search(listing.glimpses.get(name, b""))
            or (listing.entries[name].size > limits.LABEL_BYTES and not listing.has_photo(name))
        )
    ]


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    for file in files:
        with listing.problems.catch(file):
            content = LabelFile.model_validate(parse_json(listing.read(file, limits.COCO_BYTES)))
            yield from _drafts(listing, file, content)


def _drafts(listing: Listing, file: str, content: LabelFile) -> Iterator[Draft]:
    if isinstance(content.info, dict) and content.info.get("synthetic") is True:
        listing.synthetic = True
    classes = {category.id: category.name for category in content.categories}
    if any(classes[category.id] != category.name for category in content.categories):
        raise ValueError("two categories have the same id. Give each its own.")
    split = names.split_of_file(file)
    drafts: dict[str, Draft | None] = {}
    for index, record in enumerate(content.images):
        with listing.problems.catch(file, f"images[{index}]"):
            image = ImageEntry.model_validate(record)
            if image.id in drafts:
                raise ValueError("two images have the same id. Give each its own.")
            drafts[image.id] = None
            with listing.problems.catch(file, image.file_name):
                draft = listing.draft(listing.photo_at(image.file_name, file, split), file)
                draft.split, draft.group = split or draft.split, image.group
                draft.label = image.photo_class
                draft.state_size(image.width, image.height)
                drafts[image.id] = draft
    if content.annotations is None:  # a list of photos whose labels are withheld
        listing.claimed -= {draft.name for draft in drafts.values() if draft}
        return
    attributes: list[tuple[str, object]] = []
    for index, record in enumerate(content.annotations):
        with listing.problems.catch(file, f"annotations[{index}]"):
            annotation = Annotation.model_validate(record)
            if annotation.image_id not in drafts:
                raise ValueError("no image has its image_id. Add the image, or remove it.")
            if annotation.category_id not in classes:
                raise ValueError("no category has its category_id. Add the category.")
            if owner := drafts[annotation.image_id]:
                owner.shapes.append(shape_of(annotation, classes[annotation.category_id]))
            if isinstance(annotation.attributes, dict):
                attributes += annotation.attributes.items()
    listing.problems.unused(file, attributes)
    yield from filter(None, drafts.values())


def shape_of(annotation: Annotation, label: str) -> Shape:
    upright = rotated = None
    if annotation.bbox:
        if len(annotation.bbox) != 4:
            raise ValueError("bbox is not [x, y, width, height]. Correct it.")
        x, y, w, h = annotation.bbox
        upright = points([x, y, x + w, y + h])
        # CVAT saves a turned box as the upright one, and its clockwise turn.
        turn = isinstance(annotation.attributes, dict) and annotation.attributes.get("rotation")
        if turn and isinstance(turn, int | float):
            upright, rotated = None, points(corners(RotatedBox(x + w / 2, y + h / 2, w, h, -turn)))
    outline = _outline(annotation.segmentation)
    if annotation.rotated_box:
        rotated = points(corners(annotation.rotated_box))
        # `data convert` repeats the corners as a segmentation, for other tools.
        outline = tuple(p for p in outline if len(p) != 4 or not np.allclose(p, rotated, atol=0.1))
    if upright is None and rotated is None and not outline:
        raise ValueError("it has neither a bbox nor a segmentation. Add one, or remove it.")
    return Shape(label, upright, rotated, outline, bool(annotation.iscrowd))


def _outline(segmentation: list[Any] | _Rle | None) -> tuple[Polygon, ...]:
    if not segmentation:
        return ()
    if isinstance(segmentation, list):
        parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
        return tuple(points(part) for part in parts if part)
    height, width = segmentation.size
    if height * width > limits.PHOTO_PIXELS:
        raise ValueError(f"its mask has more than {limits.PHOTO_PIXELS:,} pixels. Correct it.")
    counts = segmentation.counts
    encoded: Any = {"size": [height, width], "counts": counts}
    if isinstance(counts, list):
        if sum(counts) != height * width or min(counts) < 0:
            raise ValueError(_BAD_COUNTS)
        encoded = rle.frPyObjects(encoded, height, width)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # from NumPy 2
        mask = rle.decode(encoded)
    # Where the counts end early, pycocotools leaves whatever was in memory.
    if not counts or rle.encode(mask)["counts"] != rle.merge([encoded, encoded])["counts"]:
        raise ValueError(_BAD_COUNTS)
    return trace(mask)
