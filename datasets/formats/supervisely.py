"""Supervisely: img/a.jpg with ann/a.jpg.json, holding rectangles, polygons and bitmaps."""

import base64
import re
import zlib
from collections.abc import Iterator
from typing import Any

import cv2
from pydantic import Field

from insulab.datasets import limits
from insulab.datasets.formats.draft import Draft, Record, Shape, points
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.parsing import parse_json
from insulab.datasets.geometry import bounds_of, join, trace
from insulab.datasets.photos import decode_mask
from insulab.datasets.problems import NO_AREA

_KEYS = re.compile(rb'"(classTitle|geometryType)"\s*:|"objects"\s*:\s*\[\s*\]')
_WITHOUT_AREA = ("point", "line", "graph")


class _Size(Record):
    width: float
    height: float


class _Tag(Record):
    name: str


class _Tagged(Record):
    tags: list[_Tag | str] | None = None  # the first versions saved only their names


class _File(_Tagged):
    size: _Size
    objects: list[Any]


class _Points(Record):
    exterior: list[tuple[float, float]]
    interior: list[list[tuple[float, float]]] = Field(default_factory=list)


class _Bitmap(Record):
    data: str
    origin: tuple[int, int]


class _Object(_Tagged):
    classTitle: str
    geometryType: str | None = None  # the first versions left it to meta.json
    points: _Points | None = None
    bitmap: _Bitmap | None = None


def label_files(listing: Listing) -> list[str]:
    return [file for file in listing.files_like(".json", _KEYS) if not file.endswith("meta.json")]


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    for file, content in listing.read_each(files):
        with listing.problems.catch(file):
            record = _File.model_validate(parse_json(content))
            draft = listing.draft(listing.photo_of(file), file)
            draft.state_size(record.size.width, record.size.height)
            tags = list(record.tags or ())
            for index, entry in enumerate(record.objects):
                with listing.problems.catch(file, f"objects[{index}]"):
                    drawn = _Object.model_validate(entry)
                    tags += drawn.tags or ()
                    if drawn.geometryType in _WITHOUT_AREA:
                        detail = f"{drawn.classTitle}, a {drawn.geometryType}"
                        listing.problems.warn(file, NO_AREA, detail)
                    else:
                        draft.shapes.append(_shape(drawn))
            listing.problems.unused(
                file, ((t if isinstance(t, str) else t.name, True) for t in tags)
            )
            yield draft


def _shape(drawn: _Object) -> Shape:
    if drawn.bitmap:
        try:
            png = zlib.decompressobj().decompress(
                base64.b64decode(drawn.bitmap.data), limits.LABEL_BYTES
            )
        except zlib.error:
            raise ValueError("its bitmap is damaged. Export it again.") from None
        return Shape(
            drawn.classTitle, outline=trace(decode_mask(png), points(drawn.bitmap.origin)[0])
        )
    outer = points(drawn.points.exterior if drawn.points else [])
    if len(outer) == 2 and drawn.geometryType in ("rectangle", None):
        left, top, right, bottom = bounds_of(outer)  # the first and the last pixel
        return Shape(drawn.classTitle, upright=points([left, top, right + 1, bottom + 1]))
    if not drawn.points or len(outer) < 3 or drawn.geometryType not in ("polygon", None):
        raise ValueError(f"this {drawn.geometryType} cannot be read. Redraw it as a polygon.")
    holes = [points(ring) for ring in drawn.points.interior if len(ring) >= 3]
    turn = cv2.contourArea(outer, oriented=True)
    holes = [h[::-1] if cv2.contourArea(h, oriented=True) * turn > 0 else h for h in holes]
    return Shape(drawn.classTitle, outline=(join([outer, *holes]),))
