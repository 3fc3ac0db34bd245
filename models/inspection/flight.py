"""The photos of a flight, on disk or S3."""

import posixpath
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

from insulab.datasets import limits
from insulab.datasets.formats import names
from insulab.datasets.formats.listing import Listing
from insulab.datasets.photos import decode, in_colour
from insulab.errors import InputError
from insulab.models.inspection.exif import origin_of
from insulab.models.inspection.findings import Origin, Report, unreadable
from insulab.models.inspection.journal import ABOUT
from insulab.models.inspection.pictures import Picture, Reporter
from insulab.models.inspection.video import VIDEO_SUFFIXES
from insulab.store.files import Entry, Folder, open_folder
from insulab.store.keys import key_of


class Shot(NamedTuple):
    name: str
    stem: str = ""  # of its files in the output
    version: str = ""
    flaw: str | None = None  # what is known to be wrong with it before it is read


@dataclass(frozen=True)
class Flight:
    folder: Folder
    shots: list[Shot]
    listing: Listing | None = None

    @classmethod
    def at(cls, place: Folder) -> Self:
        """One photo, or all below a folder. What earlier inspections wrote there is left out."""
        if place.exists(""):
            folder, entry = file_at(place)
            return cls(folder, _shots([entry]))
        listing = Listing(place)
        outputs = tuple(
            name.removesuffix(ABOUT) for name in listing.ending(f"/{ABOUT}") if "/" in name
        )
        shots = _shots([listing.entries[n] for n in listing.photos if not n.startswith(outputs)])
        if not shots:
            videos = " Give a video by its own path." * bool(listing.ending(*VIDEO_SUFFIXES))
            raise InputError(f"There is no JPEG, PNG, TIFF, WebP or BMP photo at {place}.{videos}")
        others = [Shot(problem.file, flaw=problem.cause) for problem in listing.problems]
        others += [
            Shot(name, flaw="a video. Inspect it on its own.")
            for name in listing.ending(*VIDEO_SUFFIXES)
            if not name.startswith(outputs)
        ]
        return cls(place, sorted(shots + others), listing)


def file_at(place: Folder) -> tuple[Folder, Entry]:
    parent, name = (
        (place.local.parent, place.local.name) if place.local else str(place).rsplit("/", 1)
    )
    folder = open_folder(parent)
    return folder, next(entry for entry in folder.list(name) if entry.name == name)


def version_of(entry: Entry) -> str:
    return f"{entry.size}:{entry.stamp}"


def inspect_shot(reporter: Reporter, folder: Folder, shot: Shot) -> Report:
    origin = Origin(shot.name)
    if shot.flaw:
        return unreadable(origin, shot.flaw, shot.version)
    try:
        content = folder.read(shot.name)
    except FileNotFoundError:
        return unreadable(origin, "the file has gone, or is a broken link.")
    except InputError as error:
        return unreadable(origin, str(error))
    try:
        pixels = in_colour(decode(content), reporter.inspector.scale, "It")
    except (ValueError, InputError) as error:
        return unreadable(origin, str(error), shot.version)
    picture = Picture(origin_of(shot.name, content), pixels, shot.stem, content)
    return reporter(picture)._replace(version=shot.version)


def _shots(entries: list[Entry]) -> list[Shot]:
    """a.jpg and a.png, or A.jpg, must not write the same files."""
    stems = Counter(posixpath.splitext(names.fold(entry.name))[0] for entry in entries)
    shots = []
    for entry in entries:
        stem = posixpath.splitext(entry.name)[0]
        if stems[names.fold(stem)] > 1:
            stem += f"-{key_of(entry.name)[:6]}"
        flaw = None
        if entry.size > limits.PHOTO_BYTES:
            flaw = f"larger than {limits.PHOTO_BYTES >> 20:,} MiB. Cut it into smaller photos."
        elif posixpath.normpath(entry.name) != entry.name or entry.name.startswith("/"):
            flaw = "its key is no plain path. Rename it."
        elif len(posixpath.basename(stem).encode()) > 250:
            flaw = "its name leaves no room for a suffix. Shorten it."
        shots.append(Shot(entry.name, stem, version_of(entry), flaw))
    return shots
