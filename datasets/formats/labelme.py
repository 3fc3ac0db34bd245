"""Labelme, in every version, and the tools that save its format."""

import base64
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from insulab.datasets.formats import names
from insulab.datasets.formats.draft import Draft, Record, Shape, points
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.parsing import parse_json
from insulab.datasets.geometry import bounds_of, corners, trace, upright_box
from insulab.datasets.photos import decode_mask
from insulab.datasets.problems import NO_AREA, Problems
from insulab.datasets.sample import IGNORE, Polygon

CROWD = "iscrowd"  # a flag of a shape

_KEYS = re.compile(rb'"(shapes|imagePath|imageData)"\s*:')
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _File(Record):
    shapes: list[Any]
    flags: dict[str, bool] | None = None
    imagePath: str | None = None
    imageData: str | None = None
    imageWidth: float | None = None
    imageHeight: float | None = None
    group: str | None = None


class _Shape(Record):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None  # the first versions drew only polygons
    group_id: str | None = None
    flags: dict[str, bool] | None = None
    mask: str | None = None


def label_files(listing: Listing) -> list[str]:
    return listing.files_like(".json", _KEYS)


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    flagged: list[tuple[Draft, list[str]]] = []
    for file, content in listing.read_each(files):
        with listing.problems.catch(file):
            parsed = parse_json(content)
            if not listing.has_photo(file) and not _KEYS.search(content):
                continue  # some other JSON file that lies among the labels
            record = _File.model_validate(parsed)
            draft = _draft(listing, file, record)
            draft.state_size(record.imageWidth, record.imageHeight)
            draft.group = record.group
            draft.shapes = list(_objects(record.shapes, file, listing.problems))
            flagged.append((draft, [name for name, on in (record.flags or {}).items() if on]))

    # Flags are classes only where nobody drew: beside shapes they are remarks such as "blurred".
    classes = any(flags for _, flags in flagged) and not any(draft.shapes for draft, _ in flagged)
    for draft, flags in flagged:
        if IGNORE in flags or (classes and not flags):
            listing.problems.warn(draft.file, f"left out, as it has the flag {IGNORE} or no flag.")
        elif classes and len(flags) > 1:
            listing.problems.error(draft.file, "a photo has one class. Set only one of its flags.")
        else:
            if classes:
                draft.label = flags[0]
            elif flags:
                listing.problems.warn(draft.file, "flags are not used beside shapes.", flags[0])
            yield draft


def _draft(listing: Listing, file: str, record: _File) -> Draft:
    if not record.imageData:
        return listing.draft(listing.photo_of(file, record.imagePath), file)
    try:
        draft = listing.draft(listing.photo_of(file, record.imagePath), file)
    except ValueError:
        return Draft(file, listing.source(file), file, split=names.split_of_folder(file))
    # Labelme re-encodes what it embeds, so the file is better, if it is the one that was labelled.
    stated = posixpath.basename(names.fold(record.imagePath or ""))
    if stated != posixpath.basename(names.fold(draft.name)):
        draft.source = listing.source(file)
    return draft


def _objects(records: list[Any], file: str, problems: Problems) -> Iterator[Shape]:
    """Shapes that share a label and a group_id are the parts of one object."""
    objects: dict[object, list[Shape]] = defaultdict(list)
    for index, record in enumerate(records):
        with problems.catch(file, f"shapes[{index}]"):
            drawn = _Shape.model_validate(record)
            if remarks := [
                name for name, on in (drawn.flags or {}).items() if on and name != CROWD
            ]:
                problems.warn(file, "the flags of a shape are not used.", remarks[0])
            if drawn.shape_type in _WITHOUT_AREA:
                problems.warn(file, NO_AREA, f"{drawn.label}, a {drawn.shape_type}")
            else:
                label = names.fold(drawn.label).replace(" ", "")
                key = (label, drawn.group_id) if drawn.group_id else index
                objects[key].append(_shape(drawn))
    for first, *others in objects.values():
        if others:
            outline = tuple(polygon for part in (first, *others) for polygon in _polygons(part))
            yield Shape(first.label, outline=outline, crowd=first.crowd)
        else:
            yield first


def _shape(drawn: _Shape) -> Shape:
    label, given = drawn.label, points(drawn.points)
    crowd = label == IGNORE or (drawn.flags or {}).get(CROWD, False)
    match drawn.shape_type, len(given):
        case "polygon" | None, _:
            return Shape(label, outline=(given,), crowd=crowd)
        case "rectangle", 2 | 4:
            return Shape(label, upright=points(bounds_of(given)), crowd=crowd)
        case "oriented_rectangle" | "rotation", 4:
            return Shape(label, rotated=given, crowd=crowd)
        case "circle", 2:
            radius = math.dist(*given)
            quarter = max(4, math.ceil(math.sqrt(radius) * 2))  # corners, for a 0.1-pixel error
            turn = np.linspace(0, 2 * np.pi, 4 * quarter, endpoint=False)
            ring = given[0] + radius * np.stack([np.cos(turn), np.sin(turn)], axis=1)
            return Shape(label, outline=(points(ring),), crowd=crowd)
        case "mask", 2 if drawn.mask:
            mask = decode_mask(base64.b64decode(drawn.mask))
            return Shape(label, outline=trace(mask, np.floor(given.min(axis=0))), crowd=crowd)
    raise ValueError(
        f"a {drawn.shape_type} of {len(given)} points is not a known shape. Redraw it."
    )


def _polygons(part: Shape) -> tuple[Polygon, ...]:
    if part.upright is not None:
        return (corners(upright_box(bounds_of(part.upright))),)
    return part.outline if part.rotated is None else (part.rotated,)
