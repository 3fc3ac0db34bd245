"""Class folders: [split/]class/photo, with folders for towers or flights above or below."""

import re
from collections.abc import Iterator

from insulab.datasets.classes import sounds_normal
from insulab.datasets.formats import names
from insulab.datasets.formats.draft import Draft
from insulab.datasets.formats.listing import Listing
from insulab.datasets.problems import Problems, some_of


def label_files(listing: Listing) -> list[str]:
    return [photo for photo in listing.photos if names.telling_folders(photo)]


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    unread = listing.ending(".json", ".jsonl", ".xml", ".csv")
    unread += filter(listing.has_photo, listing.ending(".txt"))
    if files and unread:
        cause = "not a label file that is known here, so the folders were taken as the classes."
        listing.problems.warn(some_of(unread), cause)
    elif tables := [file for file in unread if listing.photos and not listing.has_photo(file)]:
        cause = "not in a known label format. Export the labels as COCO, Pascal VOC or YOLO."
        listing.problems.error(some_of(tables), cause)
    folders = {photo: names.telling_folders(photo) for photo in files}
    depth = max(map(len, folders.values()), default=0)
    levels = [{path[i] for path in folders.values() if len(path) > i} for i in range(depth)]
    level = _class_level(levels, listing.problems)
    for photo, path in folders.items():
        if len(path) > level:
            draft = listing.draft(photo, photo)
            draft.label = path[level]
            if other := sorted(levels[level].intersection(path) - {draft.label}):
                cause = "its folders name two classes. Put every class folder at the same depth."
                listing.problems.error(photo, cause, f"{draft.label} or {other[0]}")
            yield draft


def _class_level(levels: list[set[str]], problems: Problems) -> int:
    """The level that has a normal class, or else the first with a choice of unnumbered names."""
    if with_normal := [i for i, level in enumerate(levels) if any(map(sounds_normal, level))]:
        return with_normal[0]
    with_choice = [i for i, level in enumerate(levels) if len(level) > 1]
    # Towers, flights and dates have numbers in their names.
    worded = [i for i in with_choice if not all(re.search(r"\d", name) for name in levels[i])]
    first, *others = worded or with_choice or [0]
    if others:
        problems.warn(
            some_of(sorted(levels[first])),
            f"taken as the classes, though {some_of(sorted(levels[others[0]]))} could be. "
            "If those are, call the folders of sound strings `normal`.",
        )
    return first
