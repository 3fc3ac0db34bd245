"""The files of a data set.

Readers reach files only through the listing, and look up in it every path that a label file
gives. So no label file can make us read outside its data set.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property

from insulab.datasets import limits
from insulab.datasets.formats import names
from insulab.datasets.formats.draft import Draft
from insulab.datasets.problems import Problems
from insulab.datasets.sample import Source, Split
from insulab.errors import InputError
from insulab.progress import bar
from insulab.store.cache import cached
from insulab.store.files import Folder

_LITTER = (".", "__MACOSX", "@eaDir")  # hidden files, and what macOS and NAS boxes leave around
_UNREAD_PHOTOS = (".heic", ".heif", ".avif", ".gif", ".dng", ".cr2", ".nef", ".arw", ".jp2")
_UNDECODED = re.compile("[\\udc80-\\udcff]")  # how Python holds such bytes of a name
_SAMPLE = 16  # files of each folder that are glimpsed
_AHEAD = 64  # files that are fetched at once


class Listing:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.problems = Problems()
        self.synthetic = False
        self.entries = {
            entry.name: entry
            for entry in sorted(folder.list(""), key=lambda entry: entry.name)
            if not any(part.startswith(_LITTER) for part in entry.name.split("/"))
        }
        for name in [name for name in self.entries if _UNDECODED.search(name)]:
            del self.entries[name]
            self.problems.error(ascii(name), "its name is not UTF-8. Unpack or rename it again.")
        self.photos = self.ending(*names.PHOTO_SUFFIXES)
        self.claimed: set[str] = set()  # photos that a label file speaks of
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_place: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
        self._by_parent: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for photo in self.photos:
            stem = names.stem(photo)
            self._by_stem[stem].append(photo)
            self._by_place[names.place(photo)].setdefault(stem, []).append(photo)
            self._by_parent[names.parent(photo)].setdefault(stem, []).append(photo)
        for name in self.ending(*_UNREAD_PHOTOS):
            self.problems.warn(name, "left out, as this kind of photo is not read. Save it as PNG.")

    def ending(self, *suffixes: str) -> list[str]:
        return [name for name in self.entries if name.lower().endswith(suffixes)]

    def source(self, name: str) -> Source:
        entry = self.entries[name]
        return Source(name, f"{entry.size}:{entry.stamp}")

    def draft(self, photo: str, file: str) -> Draft:
        """An empty draft for a photo that `file` labels."""
        self.claimed.add(photo)
        split = names.split_of_folder(photo) or names.split_of_folder(file)
        return Draft(photo, self.source(photo), file, split=split)

    def read(self, name: str, limit: int = limits.LABEL_BYTES) -> bytes:
        if self.entries[name].size > limit:
            raise ValueError(f"larger than {limit >> 20:,} MiB. Divide it into several files.")
        if self.folder.local:
            return self.folder.read(name)
        key = f"label/{self.folder}/{self.source(name)}"
        return bytes(cached(key, lambda: self.folder.read(name)))

    def read_each(self, files: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """The files that can be read, in order. Remote files are fetched many at a time."""

        def read(name: str) -> bytes | None:
            with self.problems.catch(name):
                return self.read(name)
            return None

        shown = bar("labels", len(files)) if len(files) > _AHEAD else nullcontext()
        with ThreadPoolExecutor(16) as pool, shown as progress:
            for start in range(0, len(files), _AHEAD):
                batch = files[start : start + _AHEAD]
                contents = map(read, batch) if self.folder.local else pool.map(read, batch)
                for name, content in zip(batch, contents, strict=True):
                    if content is not None:
                        yield name, content
                if progress:
                    progress.advance(len(batch))

    @cached_property
    def glimpses(self) -> dict[str, bytes]:
        """Both ends of some text files of every folder: enough to tell their formats."""
        kinds = defaultdict(list)
        for name in self.ending(".json", ".xml", ".txt"):
            if 0 < self.entries[name].size <= limits.LABEL_BYTES:
                kinds[posixpath.dirname(name), name[-4:].lower()].append(name)
        glimpses = {}
        for files in kinds.values():
            largest = max(files, key=lambda name: self.entries[name].size)
            for name in sorted({largest, *files[:: max(1, len(files) // _SAMPLE)]}):
                try:
                    content = self.read(name)
                except InputError:
                    continue  # its reader reports it
                reach = 2048 if self.has_photo(name) else 65536  # COCO may start with long notes
                glimpses[name] = content[:reach] + content[reach:][-reach:]
        return glimpses

    def files_like(self, suffix: str, marks: re.Pattern[bytes]) -> list[str]:
        """The files with this suffix in the folders where a glimpse shows a format's marks.

        With them come the other files that are named after a photo and show nothing else, such as
        a folder of empty ones.
        """
        seen = {name: text for name, text in self.glimpses.items() if name.lower().endswith(suffix)}
        folders = {posixpath.dirname(name) for name, text in seen.items() if marks.search(text)}
        others = {posixpath.dirname(name) for name, text in seen.items() if text.strip()} - folders
        return [
            name
            for name in (self.ending(suffix) if folders else ())
            if posixpath.dirname(name) in folders
            or (posixpath.dirname(name) not in others and self.has_photo(name))
        ]

    def has_photo(self, file: str) -> bool:
        return names.stem(file) in self._by_stem

    @cached_property
    def _labelled_places(self) -> set[tuple[tuple[str, ...], str]]:
        """The flights and towers that keep label files of their own, with those files' suffix."""
        return {
            (place, file[-4:].lower())
            for file in self.ending(".json", ".xml", ".txt")
            if names.telling_folders(file)
            and names.stem(file) in self._by_place.get(place := names.place(file), {})
        }

    def photo_of(self, file: str, stated: str | None = None) -> str:
        """The photo of a label file that describes one photo.

        The photo with the file's own name comes before the `stated` path, which goes stale when
        people rename the pair.
        """
        beside = self._by_place.get(names.place(file), {})
        own = beside.get(names.stem(file), [])
        if not own and stated:
            own = beside.get(names.stem(stated), []) or self._at(stated, file)
        # Where the label's own place has photos, a namesake from another flight is not its photo.
        if not own and not beside:
            split = names.split_of_folder(file)
            own = [
                photo
                for photo in self._by_stem.get(names.stem(file))
                or self._by_stem.get(names.stem(stated or file), [])
                if (split is None or names.split_of_folder(photo) in (None, split))
                and (names.place(photo), file[-4:].lower()) not in self._labelled_places
            ]
        return _best(own, stated or file.rpartition(".")[0], file, names.split_of_folder(file))

    def photo_at(self, stated: str, file: str, split: Split | None) -> str:
        """The photo that `file` means by a path, which may be one of another computer."""
        # Where the path names one of our folders, a namesake from another flight is not its photo.
        parent = names.parent(stated)
        stem, home = names.stem(stated), names.place(file)
        among = self._by_stem.get(stem, [])
        if parent in self._by_parent and names.telling_folders(f"{parent}/"):
            among = self._by_parent[parent].get(stem, [])
        elif home in self._by_place and names.telling_folders(file):  # it lies in a flight's folder
            among = [photo for photo in among if names.place(photo)[: len(home)] == home]
        photo = _best(self._at(stated, file) or among, stated, file, split)
        suffix = posixpath.splitext(names.fold(stated))[1]
        if suffix in names.PHOTO_SUFFIXES and not photo.lower().endswith(suffix):
            cause = "a photo is missing, so its namesake of another type was used. Check it."
            self.problems.warn(file, cause, f"{photo} for {stated}")
        return photo

    def _at(self, stated: str, file: str) -> list[str]:
        path = stated.replace("\\", "/")
        paths = (posixpath.join(posixpath.dirname(file), path), path)
        for name in map(posixpath.normpath, paths):
            if name in self.entries and name.lower().endswith(names.PHOTO_SUFFIXES):
                return [name]
        return []


def _best(photos: list[str], stated: str, file: str, split: Split | None) -> str:
    if not photos:
        raise ValueError("its photo is not in the data set. Add the photo, or remove its labels.")
    if len(photos) == 1:
        return photos[0]
    wanted = names.fold(stated).split("/")[::-1]

    def fit(photo: str) -> tuple[int, ...]:
        parts = names.fold(photo).split("/")[::-1]
        return (
            len(posixpath.commonprefix([wanted, parts])),
            names.split_of_folder(photo) == split,
            len(set(names.place(photo)) & set(names.place(file))),
            not names.place(f"{names.parent(photo)}/"),  # JPEGImages/ before a folder of masks
        )

    second, first = sorted(photos, key=fit)[-2:]
    if fit(first) == fit(second):
        raise ValueError(f"its photo could be {second} or {first}. Rename or remove one.")
    return first
