"""YOLO: boxes, outlines and rotated boxes, in shares of the photo's size."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

import yaml
from pydantic import Field

from insulab.datasets.formats import dota, names
from insulab.datasets.formats.draft import Draft, Record, Shape, points
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.parsing import TOO_DEEP, split_lines
from insulab.datasets.formats.split_lists import split_lists
from insulab.datasets.sample import SPLITS, Split

_ROW = re.compile(rb"^\W{0,16}\d+(\.0*)?([ \t,;]+[-+.\deE]+){3}", re.MULTILINE)


class _Config(Record):
    """A data.yaml, or a plain list of names."""

    names: list[str] | dict[int, str]
    train: str | list[str] = Field(default_factory=list)
    val: str | list[str] = Field(default_factory=list)
    test: str | list[str] = Field(default_factory=list)
    kpt_shape: list[int] | None = None


def label_files(listing: Listing) -> list[str]:
    others = {*dota.label_files(listing), *_name_lists(listing), *split_lists(listing)}
    files = [file for file in listing.files_like(".txt", _ROW) if file not in others]
    # A table of numbers, such as a flight log, is not a label file unless it has a photo.
    labelling = (listing.has_photo(file) or "labels" in file.split("/") for file in files)
    return files if any(labelling) else []


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    configs = _configs(listing)
    drafts = []
    for file, content in listing.read_each(files):
        if not listing.has_photo(file) and not _ROW.match(content):
            continue  # a README, or an empty file that has outlived its photo
        with listing.problems.catch(file):
            config = _nearest(configs, file)
            draft = listing.draft(listing.photo_of(file), file)
            draft.relative = True
            draft.split = draft.split or _stated_split(config, draft.name)
            for where, line in split_lines(content):
                with listing.problems.catch(file, where):
                    draft.shapes.append(_shape(line.split(), config))
            if config is None and draft.shapes:
                cause = "no data.yaml or classes.txt names its classes, so numbers stand for them."
                listing.problems.warn(file, cause)
            drafts.append(draft)
    # Four corners are a rotated box, unless longer rows show that this is a set of outlines.
    if all(len(part) == 4 for draft in drafts for shape in draft.shapes for part in shape.outline):
        for draft in drafts:
            draft.shapes = [
                replace(shape, rotated=shape.outline[0], outline=()) if shape.outline else shape
                for shape in draft.shapes
            ]
    yield from drafts


def _shape(words: list[str], config: _Config | None) -> Shape:
    if config and config.kpt_shape:
        words = words[:5]  # a box, then key points
    if len(words) < 5 or len(words) % 2 == 0 or not re.fullmatch(r"\d{1,9}(\.0*)?", words[0]):
        raise ValueError(
            "a row must be a class number, then a box (4 numbers) or an outline (6 or more), "
            "with spaces between them. Correct it."
        )
    label, given = _label(int(float(words[0])), config), points(words[1:])
    if given.min() < -0.5 or given.max() > 1.5:
        raise ValueError("coordinates must run from 0 to 1. Divide pixels by the photo's size.")
    if len(given) > 2:
        return Shape(label, outline=(given,))
    centre, size = given
    return Shape(label, upright=points([centre - size / 2, centre + size / 2]))


def _label(number: int, config: _Config | None) -> str:
    if config is None:
        return str(number)
    try:
        return config.names[number]
    except LookupError:
        raise ValueError(f"class {number} has no name. Add it to the list of classes.") from None


def _name_lists(listing: Listing) -> list[str]:
    lists = listing.ending("classes.txt", "labels.txt", ".names", ".labels")
    return [file for file in lists if not listing.has_photo(file)]


def _configs(listing: Listing) -> dict[str, _Config]:
    """The class names that each folder gives."""
    configs: dict[str, _Config] = {}
    origins: dict[str, str] = {}
    lists = _name_lists(listing)
    for file, content in listing.read_each([*listing.ending(".yaml", ".yml"), *lists]):
        with listing.problems.catch(file):
            if file in lists:
                # A name's number is its line, so a blank line keeps its place.
                config = _Config(names=content.decode("utf-8-sig").strip().splitlines())
            elif isinstance(parsed := _parse_yaml(content), dict) and "names" in parsed:
                config = _Config.model_validate(parsed)
            else:
                continue
            if isinstance(config.names, list):
                config.names = dict(enumerate(map(str.strip, config.names)))
            folder = posixpath.dirname(file)
            origins.setdefault(folder, file)
            if configs.setdefault(folder, config).names != config.names:
                raise ValueError(f"it names other classes than {origins[folder]}. Remove one.")
    return configs


def _parse_yaml(content: bytes) -> object:
    try:
        return yaml.load(content, yaml.BaseLoader)  # all text, so a class called "no" stays one
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML ({' '.join(str(error).split())}). Correct it.") from None


def _nearest(configs: dict[str, _Config], file: str) -> _Config | None:
    folder = file
    while folder:
        folder = posixpath.dirname(folder)
        if folder in configs:
            return configs[folder]
    first = next(iter(configs.values()), None)
    if first and any(other.names != first.names for other in configs.values()):
        raise ValueError("several lists of classes could be its own. Put a classes.txt beside it.")
    return first


def _stated_split(config: _Config | None, photo: str) -> Split | None:
    """The split whose folder in data.yaml holds the photo."""
    if config is None or not config.val or config.val == config.train:
        return None
    own = f"/{posixpath.dirname(names.fold(photo))}"
    for split in SPLITS:
        stated = getattr(config, split)
        for folder in [stated] if isinstance(stated, str) else stated:
            ending = posixpath.normpath(names.fold(folder)).lstrip("./")
            # The stated path may start above the data set, on another computer.
            if ending and (f"/{ending}/" in f"{own}/" or ending.endswith(own)):
                return split
    return None
