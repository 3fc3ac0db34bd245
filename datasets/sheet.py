"""A contact sheet: some photos with their labels drawn on, to see that they were read rightly."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from insulab.datasets.geometry import corners
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import Dataset, Photo

_PHOTOS = 24
_COLUMNS = 4
_CELL = (400, 300)
_LINE = 22  # the height of a line of text
_GAP = 8
_COLOURS = ("#00e5ff", "#ff3d57", "#ffd600", "#76ff03", "#e980fc", "#ff9100", "#82b1ff", "#1de9b6")


def contact_sheet(dataset: Dataset, classes: Sequence[str]) -> bytes:
    """A JPEG. Classes are numbered in the given order, since no one font has every script."""
    photos = _choose(dataset.photos, classes)
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 14)
    shown = [name for name in classes if any(name in _classes_of(photo) for photo in photos)]
    cells = [_cell(dataset, photo, classes, font) for photo in photos]
    step_x, step_y = _CELL[0] + _GAP, max(cell.height for cell in cells) + _LINE + _GAP
    legend = _GAP + _LINE * math.ceil(len(shown) / _COLUMNS)
    size = (_GAP + step_x * _COLUMNS, legend + step_y * math.ceil(len(photos) / _COLUMNS))
    sheet = Image.new("RGB", size, "#181818")
    draw = ImageDraw.Draw(sheet)
    for index, name in enumerate(shown):
        row, column = divmod(index, _COLUMNS)
        number = classes.index(name)
        at = (_GAP + column * step_x, _GAP + row * _LINE)
        draw.text(at, f"{number + 1}  {name[:40]}", _colour(number), font)
    for index, (photo, cell) in enumerate(zip(photos, cells, strict=True)):
        row, column = divmod(index, _COLUMNS)
        x, y = _GAP + column * step_x, legend + row * step_y
        sheet.paste(cell, (x, y + _LINE))
        draw.text((x, y + 3), " ".join(photo.name[-44:].split()), "#dddddd", font)
    content = io.BytesIO()
    sheet.save(content, "JPEG", quality=90, subsampling=0)
    return content.getvalue()


def _choose(photos: Sequence[Photo], classes: Sequence[str]) -> list[Photo]:
    """A photo of each class, then others from all over the set."""
    first = {name: photo for photo in reversed(photos) for name in _classes_of(photo)}
    spread = photos[:: max(1, len(photos) // _PHOTOS)]
    return list(dict.fromkeys([*(first[c] for c in classes if c in first), *spread]))[:_PHOTOS]


def _classes_of(photo: Photo) -> set[str]:
    return {region.label for region in photo.regions} | set(filter(None, [photo.label]))


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _cell(
    dataset: Dataset, photo: Photo, classes: Sequence[str], font: ImageFont.FreeTypeFont
) -> Image.Image:
    zoom = min(_CELL[0] / photo.width, _CELL[1] / photo.height)
    size = (max(1, round(photo.width * zoom)), max(1, round(photo.height * zoom)))
    cell = Image.fromarray(read_pixels(dataset, photo)).resize(size, reducing_gap=2)
    draw = ImageDraw.Draw(cell)

    def tag(x: float, y: float, number: int) -> None:
        at = (x, max(0, y - 16))
        draw.text(at, str(number + 1), _colour(number), font, stroke_width=2, stroke_fill="black")

    for region in photo.regions:
        number = classes.index(region.label) if region.label in classes else None
        colour = "white" if region.crowd or number is None else _colour(number)
        polygons = region.outline or (corners(region.box),)
        rings = [[(x, y) for x, y in (polygon * zoom).tolist()] for polygon in polygons]
        for ring in rings:
            draw.line([*ring, ring[0]], colour, width=2)
        if number is not None:
            tag(*min(rings[0], key=sum), number)
    if photo.label is not None:
        tag(4, 20, classes.index(photo.label))
    return cell
