"""Pascal VOC, with roLabelImg's rotated boxes and Roboflow's polygons."""

import math
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from insulab.datasets.formats.draft import Draft, Shape, points
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.parsing import parse_xml
from insulab.datasets.geometry import corners
from insulab.datasets.sample import RotatedBox

_ROOT = re.compile(rb"</?annotation[\s>/]")


def label_files(listing: Listing) -> list[str]:
    return listing.files_like(".xml", _ROOT)


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    for file, content in listing.read_each(files):
        with listing.problems.catch(file):
            root = parse_xml(content)
            if root.tag != "annotation":
                continue  # some other XML file that lies among the labels
            draft = listing.draft(listing.photo_of(file, _text(root, "filename")), file)
            if _text(root, "size/width") and _text(root, "size/height"):
                draft.state_size(*_numbers(root, "size/width", "size/height"))
            for number, element in enumerate(root.findall("object"), start=1):
                with listing.problems.catch(file, f"object {number}"):
                    draft.shapes.append(_shape(element))
            attributes = root.findall("object/attributes/attribute")
            listing.problems.unused(
                file, ((_text(a, "name"), _text(a, "value")) for a in attributes)
            )
            yield draft


def _shape(element: Element) -> Shape:
    upright = rotated = None
    if (box := element.find("robndbox")) is not None:
        cx, cy, w, h, clockwise = _numbers(box, "cx", "cy", "w", "h", "angle")
        rotated = points(corners(RotatedBox(cx, cy, w, h, -math.degrees(clockwise))))
    elif (box := element.find("bndbox")) is not None:
        upright = points(_numbers(box, "xmin", "ymin", "xmax", "ymax"))
    outline = []
    for polygon in element.findall("polygon"):
        tags = [f"{axis}{i + 1}" for i in range(len(polygon) // 2) for axis in "xy"]
        outline.append(points(_numbers(polygon, *tags)))
    if box is None and not outline:
        raise ValueError("it has no <bndbox>, <robndbox> or <polygon>. Add one, or remove it.")
    return Shape(_text(element, "name"), upright, rotated, tuple(outline))


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _numbers(element: Element, *paths: str) -> list[float]:
    numbers = []
    for path in paths:
        try:
            numbers.append(float(_text(element, path)))
        except ValueError:
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise ValueError(f"<{path}> is missing, or not a number such as 12.5. Correct it.")
    return numbers
