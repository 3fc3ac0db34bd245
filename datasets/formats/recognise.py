"""Telling a folder's format from its files."""

from collections.abc import Iterator
from typing import Protocol

from insulab.datasets.formats import coco, dota, folders, labelme, parquet, supervisely, voc, yolo
from insulab.datasets.formats.draft import Draft
from insulab.datasets.formats.listing import Listing
from insulab.datasets.settings import FormatName
from insulab.errors import InputError


class Reader(Protocol):
    def label_files(self, listing: Listing) -> list[str]: ...

    def read(self, listing: Listing, files: list[str]) -> Iterator[Draft]: ...


READERS: dict[FormatName, Reader] = {
    "coco": coco,
    "labelme": labelme,
    "voc": voc,
    "yolo": yolo,
    "dota": dota,
    "supervisely": supervisely,
    "parquet": parquet,
    "class-folders": folders,
}


def recognise(listing: Listing, stated: FormatName | None) -> tuple[FormatName, list[str]]:
    """The format, and the files that hold its labels."""
    if stated:
        if files := READERS[stated].label_files(listing):
            return stated, files
        raise InputError(f"{listing.folder} holds no {stated} labels. Leave the format unset.")
    found = [
        (name, files)
        for name, reader in READERS.items()
        if reader is not folders and (files := reader.label_files(listing))
    ]
    if len(found) > 1:
        ways = " or as ".join(f"{name} ({files[0]})" for name, files in found)
        raise InputError(
            f"{listing.folder} can be read as {ways}. "
            "Choose one with data.format in a study, or --format on the command line."
        )
    # Folders name classes only where no file does; beside label files they are towers or flights.
    return found[0] if found else ("class-folders", folders.label_files(listing))
