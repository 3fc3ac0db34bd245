"""Class folders: [split/]class/photo, with folders for towers or flights above or below."""

from collections.abc import Iterator

from insulab.datasets.classes import sounds_normal
from insulab.datasets.formats import names
from insulab.datasets.formats.draft import Draft
from insulab.datasets.formats.listing import Listing
from insulab.datasets.problems import some_of


def label_files(listing: Listing) -> list[str]:
    return [photo for photo in listing.photos if names.telling_folders(photo)]


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    unread = listing.ending(".json", ".jsonl", ".xml", ".csv")
    unread += filter(listing.has_photo, listing.ending(".txt"))
    if files and unread:
        cause = "not a label file that is known here, so the folders were taken as the classes."
        listing.problems.warn(some_of(unread), cause)
    folders = {photo: names.telling_folders(photo) for photo in files}
    depth = max(map(len, folders.values()), default=0)
    levels = [{path[i] for path in folders.values() if len(path) > i} for i in range(depth)]
    # The classes are at the level that has a normal class, or else at the first with a choice.
    with_normal = [i for i, level in enumerate(levels) if any(map(sounds_normal, level))]
    with_choice = [i for i, level in enumerate(levels) if len(level) > 1]
    level = (with_normal or with_choice or [0])[0]
    for photo, path in folders.items():
        if len(path) > level:
            draft = listing.draft(photo, photo)
            draft.label = path[level]
            yield draft
