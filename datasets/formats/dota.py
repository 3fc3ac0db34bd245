"""DOTA: four corners in pixels, a class, and perhaps a difficulty, on each line."""

import re
from collections.abc import Iterator

from insulab.datasets.formats.draft import Draft, Shape, points
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.parsing import split_lines

_HEADER = ("imagesource:", "gsd:", "acquisition dates:")
_MARKS = re.compile(
    # A rotated YOLO row has nine words too, but they are all numbers.
    rb"^\W{0,16}(imagesource:|([-+.\deE]+[ \t]+){8}[^-+.\d\s]"
    rb"|(-?[.\d]+[ \t]+){8}\d+[ \t]+[012]\s*$)",
    re.MULTILINE,
)


def label_files(listing: Listing) -> list[str]:
    return listing.files_like(".txt", _MARKS)


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    for file, content in listing.read_each(files):
        if not listing.has_photo(file) and not _MARKS.match(content):
            continue  # a README or a list of classes
        with listing.problems.catch(file):
            draft = listing.draft(listing.photo_of(file), file)
            for where, line in split_lines(content):
                if not line.lower().startswith(_HEADER):
                    with listing.problems.catch(file, where):
                        draft.shapes.append(_shape(line.split()))
            yield draft


def _shape(words: list[str]) -> Shape:
    if len(words) < 9:
        raise ValueError("a row must be four corners, then a class. Correct it.")
    label = words[8:-1] if len(words) > 9 and words[-1].isdigit() else words[8:]
    return Shape(" ".join(label), rotated=points(words[:8]))
