"""What another detector found, from a COCO results file."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import field_validator

from insulab.datasets.classes import roles, spellings
from insulab.datasets.formats import coco, names
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.parsing import parse_json
from insulab.datasets.photos import digest_of
from insulab.datasets.placing import region_of
from insulab.datasets.problems import Problems, some_of
from insulab.datasets.sample import Classes, Photo
from insulab.datasets.settings import DataSettings
from insulab.errors import InputError
from insulab.models.detector.detecting import Detection
from insulab.store.files import Folder, read_file

_ADD_IDS = "Give the COCO labels whose ids it uses, with --ids."
STRING = "insulator"  # for strings that nobody has named


@dataclass(frozen=True)
class Boxes:
    found: dict[str, list[Detection]]  # by the photo's name
    roles: Classes
    digest: str
    note: str  # how the ids were read, since those of another split would fit too


class _Result(coco.Annotation):
    score: float
    file_name: str | None = None

    @field_validator("image_id", "category_id")
    @classmethod
    def _whole(cls, number: str) -> str:
        """Ids that went through an array of floats."""
        return number.removesuffix(".0")


class _Ids(NamedTuple):
    file: str
    images: dict[str, str]
    categories: dict[str, str]


class _Photos:
    """Finds the photo that a results file means by a path, a file name or a stem."""

    def __init__(self, folder: Folder, photos: Iterable[str]) -> None:
        self._root, self._by_stem = names.fold(str(folder)), defaultdict[str, list[str]](list)
        for photo in photos:
            self._by_stem[_key(photo)].append(photo)

    def meant_by(self, stated: str) -> list[str]:
        path, stem = posixpath.normpath(names.fold(stated)), names.stem(stated)
        return [
            photo
            for photo in self._by_stem.get(_key(stated), ())
            if path == stem
            or f"{self._root}/{names.fold(photo)}".endswith(f"/{path}")
            or path.endswith(f"/{names.fold(photo)}")
        ]


def _key(path: str) -> str:
    """YOLO gives 000986.jpg the id 986."""
    stem = names.stem(path)
    return stem.lstrip("0") if stem.isdecimal() else stem


def read_boxes(
    file: str,
    ids: str | None,
    folder: Folder,
    photos: Sequence[str],
    settings: DataSettings,
    listing: Listing | None,
) -> Boxes:
    """The results for these photos. Without `ids`, labels in the listing give the ids' meaning.

    `settings` names the defects, since another detector may also know towers and birds.
    """
    index, found = _Photos(folder, photos), defaultdict[str, list[Detection]](list)
    with _reading(file):
        records = parsed = parse_json(content := read_file(file))
        table = _ids_in(file, parsed) if isinstance(parsed, dict) else None
        if table:  # whole COCO labels, which explain themselves and need no scores
            records = [{"score": 1} | one for one in parsed.get("annotations") or ()]
        if not isinstance(records, list) or not records:
            raise ValueError("not a list of results with image_id, category_id, bbox and score.")
        results = [_Result.model_validate(record) for record in records]
    if ids:
        with _reading(ids):
            table = _ids_in(ids, parse_json(read_file(ids)))
    with _reading(file):
        table = table or _ids_among(listing, index, results)
        labels = _labels(results, table, settings)
        by_id = table.images if table and all(r.image_id in table.images for r in results) else {}
        for result in results:
            stated = result.file_name or by_id.get(result.image_id, result.image_id)
            if len(meant := index.meant_by(stated)) > 1:
                raise ValueError(f"{stated} could be {some_of(meant)}. Give one folder at a time.")
            if meant:
                region = region_of(coco.shape_of(result, labels[result.category_id]), lambda p: p)
                if min(region.box.w, region.box.h) > 0:
                    found[meant[0]].append(Detection(region, result.score))
        if not found:
            raise ValueError(f"no result is for one of these photos of {folder}. {_ADD_IDS}")
    regions = tuple(one.region for own in found.values() for one in own)
    classes, _ = roles([Photo(file, 0, 0, "", regions)], settings)
    used = {labels[result.category_id] for result in results}
    classes = replace(classes, defects=tuple(name for name in classes.defects if name in used))
    if not classes.strings and not classes.defects and len(labels) == 1:
        classes = replace(classes, strings=tuple(used))
    how = f"by the ids in {table.file}" if table and by_id else "by their names"
    note = f"{len(regions):,} of the {len(results):,} results are for these photos, {how}."
    if others := sorted(used.difference(classes.strings, classes.defects)):
        note += f" Neither strings nor known defects, so not used: {some_of(others, 12)}."
    return Boxes(dict(found), classes, digest_of(content + repr([by_id, labels]).encode()), note)


def _ids_in(file: str, parsed: Any) -> _Ids:
    labels = coco.LabelFile.model_validate(parsed)
    images = map(coco.ImageEntry.model_validate, labels.images)
    categories = {category.id: category.name for category in labels.categories}
    return _Ids(file, {image.id: image.file_name for image in images}, categories)


def _ids_among(listing: Listing | None, index: _Photos, results: list[_Result]) -> _Ids | None:
    """Of the one file of COCO labels that speaks of these photos."""
    tables = []
    for file in coco.label_files(listing) if listing else ():
        assert listing is not None
        with Problems().catch(file):  # such as the results themselves
            table = _ids_in(file, parse_json(listing.folder.read(file)))
            if any(map(index.meant_by, table.images.values())):
                tables.append(table)
    if len(tables) > 1:
        tables = [t for t in tables if all(result.image_id in t.images for result in results)]
        if len(tables) != 1:
            raise ValueError(f"its ids could be those of several label files. {_ADD_IDS}")
    return tables[0] if tables else None


def _labels(results: list[_Result], table: _Ids | None, settings: DataSettings) -> dict[str, str]:
    """The class of each category id."""
    used = sorted({result.category_id for result in results})
    if table is None and len(used) > 1:
        raise ValueError(f"nothing says what the categories {some_of(used)} are. {_ADD_IDS}")
    known = table.categories if table else {used[0]: (settings.strings or [STRING])[0]}
    if unknown := [number for number in used if number not in known]:
        listed = some_of((f"{number} ({name})" for number, name in known.items()), 12)
        raise ValueError(f"it has category {unknown[0]}, and the labels {listed}. Renumber it.")
    spelt = spellings(known.values(), settings)
    return {number: spelt[name] for number, name in known.items()}


@contextmanager
def _reading(file: str) -> Iterator[None]:
    problems = Problems()
    with problems.catch(file):
        try:
            yield
        except FileNotFoundError:
            raise ValueError("there is no such file. Check the path.") from None
        except TypeError:
            raise ValueError("an annotation is not a JSON object. Export it again.") from None
    if problems:
        raise InputError(f"{file}: {problems[0].cause}")
