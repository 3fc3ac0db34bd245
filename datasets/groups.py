"""Which photos must stay in one split: those of a tower or a flight, and copies of one picture."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from insulab.datasets.classes import same_class
from insulab.datasets.copies import copy_pairs
from insulab.datasets.formats import names
from insulab.datasets.problems import Problems, some_of
from insulab.datasets.sample import Photo
from insulab.datasets.settings import DataSettings


def with_groups(
    photos: Sequence[Photo], settings: DataSettings, problems: Problems
) -> tuple[Photo, ...]:
    """Give every photo a group, named after the first stated group or else photo in it."""
    stated = [list(_stated_groups(photo, settings, problems)) for photo in photos]
    if any(photo.group for photo in photos):
        for photo in (photo for photo, groups in zip(photos, stated, strict=True) if not groups):
            problems.warn(photo.name, "has no group, as others do, so it may leak. Give it one.")
    pairs = copy_pairs(photos, settings.copy_likeness)
    first: dict[tuple[str, str], int] = {}
    for i, photo in enumerate(photos):
        ties = [("group", names.fold(group).replace(" ", "")) for group in stated[i]]
        ties.append(("digest", photo.digest))
        # Roboflow names the augmented copies of a.jpg a_jpg.rf.<hash>.jpg.
        original, roboflow, _ = names.stem(photo.name).partition(".rf.")
        if roboflow:
            ties.append(("roboflow", original))
        pairs += [(i, first.setdefault(tie, i)) for tie in ties]
        twin = photos[first["digest", photo.digest]]
        if twin.label != photo.label:
            cause = "the same file has two classes. Remove the wrong one."
            problems.warn(photo.name, cause, f"{photo.label}; {twin.name} is {twin.label}")

    ends = np.array(pairs, np.intp).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs), bool), tuple(ends)), shape=(len(photos),) * 2)
    components = connected_components(graph, directed=False)[1].tolist()
    titles: dict[int, str] = {}
    for component, groups in zip(components, stated, strict=True):
        if groups:
            titles.setdefault(component, groups[0])
    return tuple(
        replace(photo, group=titles.setdefault(component, photo.name))
        for photo, component in zip(photos, components, strict=True)
    )


def _stated_groups(photo: Photo, settings: DataSettings, problems: Problems) -> Iterator[str]:
    if photo.group:
        yield photo.group
    if settings.group_by_folder:
        folders = names.telling_folders(photo.name)
        if folders := [name for name in folders if not same_class(name, photo.label, settings)]:
            yield "/".join(folders)
        else:
            problems.warn(photo.name, "in no folder that data.group_by_folder could group it by.")
    if settings.group_pattern:
        if match := re.search(settings.group_pattern, photo.name):
            yield "/".join(filter(None, match.groups())) or match.group()
        else:
            problems.error(photo.name, "data.group_pattern does not match its path. Correct it.")


def by_group(photos: Iterable[Photo]) -> dict[str, list[Photo]]:
    groups = defaultdict(list)
    for photo in photos:
        groups[photo.group or photo.name].append(photo)
    return groups


def leaks(photos: Iterable[Photo]) -> dict[str, list[Photo]]:
    """The groups that lie in more than one split."""
    return {
        group: members
        for group, members in by_group(photos).items()
        if len({photo.split or "train" for photo in members}) > 1
    }


def describe_leak(members: Sequence[Photo]) -> str:
    splits = defaultdict(list)
    for photo in members:
        splits[photo.split or "train"].append(photo.name)
    return "; ".join(f"{split}: {some_of(found)}" for split, found in splits.items())
