"""Splits that are given as lists of photos: VOC's ImageSets/Main/val.txt and YOLO's val.txt."""

import posixpath
import re

from insulab.datasets.formats import names
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.parsing import split_lines
from insulab.datasets.sample import SPLITS, Split

# Some tools follow the photo's path with its class or its label file.
_PATH = re.compile(rf".*?({'|'.join(map(re.escape, names.PHOTO_SUFFIXES))})(?=\s|$)", re.IGNORECASE)


def split_lists(listing: Listing) -> dict[str, Split]:
    """The list files, and the split of each."""
    return {
        file: split
        for file in listing.ending(".txt")
        if (split := names.split_named(posixpath.basename(file)[:-4]))
        and not listing.has_photo(file)
    }


def listed_splits(listing: Listing) -> dict[str, Split]:
    """The split of each photo that a list names."""
    lists = split_lists(listing)
    # VOC has lists for other challenges beside the main one.
    files = [file for file in lists if "imagesets/main/" in names.fold(file)] or list(lists)
    splits: dict[str, Split] = {}
    for file, content in listing.read_each(sorted(files, key=lambda f: SPLITS.index(lists[f]))):
        with listing.problems.catch(file):
            for _, line in split_lines(content):
                with listing.problems.catch(file, line):
                    path = _PATH.match(line)
                    photo = listing.photo_at(path[0] if path else line, file, lists[file])
                    if splits.setdefault(photo, lists[file]) != lists[file]:
                        cause = "listed in two splits, which leaks. It is used in the earlier one."
                        listing.problems.warn(photo, cause, f"{splits[photo]} and {lists[file]}")
    return splits
