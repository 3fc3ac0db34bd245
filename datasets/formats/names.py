"""What the names of files and folders say."""

import posixpath
import re
import unicodedata
from functools import lru_cache

from insulab.datasets.sample import Split

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp")

_SPLIT = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:20\d\d|[ _-]?set)?")
_SPLITS: dict[int | None, Split] = {1: "train", 2: "val", 3: "test"}
# What stands beside a split's name in train_images, labels-val or autosplit_test.txt.
_AFFIX = r"(?:autosplit|data(?:set)?|list|images?|imgs?|photos?|labels?|annotations?)"
_AFFIXES = re.compile(rf"^{_AFFIX}[ _-]|[ _-]{_AFFIX}$", re.IGNORECASE)
# Folders that say what kind of file they hold, and nothing about the photos.
_KIND = re.compile(r"(jpeg)?images?|imgs?|photos?|labels?|labeltxt|ann|annotations?|xmls?|jsons?")


def fold(name: str) -> str:
    """A path as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()


def stem(name: str) -> str:
    """The folded file name, without the suffixes of label and photo files, as in a.jpg.json."""
    base = posixpath.basename(fold(name))
    for suffixes in ((".json", ".xml", ".txt"), PHOTO_SUFFIXES):
        if base.endswith(suffixes):
            base = base.rpartition(".")[0]
    return base


def parent(name: str) -> str:
    """The folded name of the folder that holds a file."""
    return posixpath.basename(posixpath.dirname(fold(name)))


def split_named(word: str) -> Split | None:
    match = _SPLIT.fullmatch(_AFFIXES.sub("", word.strip()).casefold())
    return _SPLITS[match.lastindex] if match else None


def split_of_folder(name: str) -> Split | None:
    """The split that a file's folders name, as in images/train/a.jpg."""
    return next(filter(None, map(split_named, reversed(name.split("/")[:-1]))), None)


def split_of_file(name: str) -> Split | None:
    """The split that a file's own name or else its folders name, as in instances_val.json."""
    named = set(filter(None, map(split_named, re.split(r"[\W_]+", posixpath.basename(name)))))
    return named.pop() if len(named) == 1 else split_of_folder(name)


def place(name: str) -> tuple[str, ...]:
    """A file's folders without those like images/ and labels/: a photo and its label share it."""
    return _place(posixpath.dirname(name))


@lru_cache(maxsize=4096)
def _place(folder: str) -> tuple[str, ...]:
    parts = [part for part in folder.split("/") if part and not _KIND.fullmatch(fold(part))]
    return tuple(_AFFIXES.sub("", part) if split_named(part) else part for part in parts)


def telling_folders(name: str) -> list[str]:
    """The folders that can name a class, a tower or a flight."""
    return [part for part in place(name) if not split_named(part)]
