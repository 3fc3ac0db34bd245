"""One spelling for each class, and what each class means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from insulab.datasets.problems import some_of
from insulab.datasets.sample import IGNORE, Classes, Photo
from insulab.datasets.settings import DataSettings
from insulab.errors import InputError

_STRING = "insulator insulators insulatorstring string strings isolator aislador isolador 绝缘子"
_NORMAL = (
    "normal good ok healthy intact undamaged nodefect nondefective defectfree noissues "
    "normalinsulator normalinsulators goodinsulator 正常"
)


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", _tidy(name)).casefold().replace(" ", "")


def _tidy(name: str) -> str:
    """The name with single spaces, and no control characters."""
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", unicodedata.normalize("NFC", name)).strip()


def _sounds_like(name: str, usual: str) -> bool:
    return "".join(filter(str.isalpha, _key(name))) in usual.split()


def sounds_normal(name: str) -> bool:
    return _sounds_like(name, _NORMAL)


def same_class(name: str, label: str | None, settings: DataSettings) -> bool:
    """Whether `name` is a spelling of the class `label`."""
    return label is not None and _key(spellings([name], settings)[name]) == _key(label)


def spellings(labels: Iterable[str], settings: DataSettings) -> dict[str, str]:
    """Each label's class: as the study spells it, or else as most of the labels do."""
    counts = Counter(labels)
    renamed = {_key(old): _key(new) for old, new in settings.class_map.items()}
    stated = [*(settings.strings or ()), *(settings.defects or ()), settings.normal or ""]
    commonest = sorted(counts, key=lambda label: (-counts[label], label.swapcase()))
    chosen: dict[str, str] = {}
    for name in (*stated, *settings.class_map.values(), *commonest):
        chosen.setdefault(_key(name), _tidy(name))
    return {label: chosen[renamed.get(_key(label), _key(label))] for label in counts}


def labels_of(photo: Photo) -> list[str]:
    """The class of the photo and of each of its objects."""
    labels = [region.label for region in photo.regions if not region.crowd]
    return labels if photo.label is None else [photo.label, *labels]


def roles(photos: Sequence[Photo], settings: DataSettings) -> tuple[Classes, list[str]]:
    """The classes' roles, and notes on those that the user should confirm."""
    found = sorted({label for photo in photos for label in labels_of(photo)} - {IGNORE}, key=_key)
    drawn = {region.label for photo in photos for region in photo.regions}
    normal = settings.normal or next(filter(sounds_normal, found), "normal")
    notes = []
    strings = settings.strings
    if strings is None:
        strings = tuple(name for name in found if name in drawn and _sounds_like(name, _STRING))
    defects = settings.defects
    if defects is None:
        defects = tuple(name for name in found if name != normal and name not in strings)
        if strings and len(defects) > 1:
            notes.append(
                f"Defect classes, gravest first: {some_of(defects, 12)}. "
                "Set data.defects to choose or reorder them."
            )
    if settings.strings is None and not strings and normal in drawn:
        strings = tuple(name for name in (normal, *defects) if name in drawn)
        notes.append(
            f"Each region is taken as a whole string, as some are labelled {normal}. "
            "Set data.strings if that is wrong."
        )
    elif not strings and drawn:
        notes.append(
            "No class is named like an insulator string, so a classifier takes each photo as one. "
            "If one is, set data.strings."
        )
    elif not strings and normal not in found:
        notes.append("No class is named like the normal one. If one is, set data.normal.")
    if (alike := [name for name in defects if sounds_normal(name)]) and not settings.defects:
        notes.append(f"{some_of(alike)} counts as a defect. Use data.class_map if it is {normal}.")
    if unused := [name for name in found if name not in (*strings, *defects, normal)]:
        notes.append(f"Neither strings nor defects, so not learnt: {some_of(unused, 12)}.")
    return Classes(strings, defects, normal), notes


def require_stated(labels: Iterable[str], photos: Sequence[Photo], settings: DataSettings) -> None:
    """Refuse a class that the study names and the data lacks: it is most likely misspelt."""
    found = sorted({label for photo in photos for label in labels_of(photo)})
    # Where strings are drawn, a normal one is a string without defects, and needs no label.
    whole = settings.normal and not any(photo.regions for photo in photos)
    stated = {
        "class_map": (settings.class_map, labels),
        "strings": (settings.strings or (), found),
        "defects": (settings.defects or (), found),
        "normal": ([settings.normal or ""] if whole else [], found),
    }
    for key, (wanted, present) in stated.items():
        keys = set(map(_key, present))
        if missing := [name for name in wanted if _key(name) not in keys]:
            raise InputError(
                f"data.{key} names {some_of(missing)}, which no label in {settings.path} has. "
                f"Its classes are {some_of(found, 20)}."
            )
