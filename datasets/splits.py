"""Seeded, stratified splits that keep every group whole."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from insulab.datasets.classes import labels_of
from insulab.datasets.groups import by_group, leaks
from insulab.datasets.problems import some_of
from insulab.datasets.sample import SPLITS, Classes, Dataset, Photo, Split
from insulab.datasets.settings import DataSettings
from insulab.datasets.strings import cut_strings
from insulab.errors import InputError

Part = TypeVar("Part")

_PHOTOS = ""  # the stratum that every photo is in


def split(
    photos: Sequence[Photo], classes: Classes, settings: DataSettings, seed: int
) -> tuple[tuple[Photo, ...], list[str]]:
    """The photos with their splits, and notes on all that differs from the given splits."""
    groups = by_group(photos)
    if len(groups) < len(SPLITS):
        raise InputError(
            f"{settings.path} has {len(photos):,} labelled photos in {len(groups)} groups, too few "
            "for training, validation and test. Copies of a picture, and photos of one tower or "
            "flight, form one group. Add photos, or see `insulab data check`."
        )
    strata = {name: _strata(members, classes) for name, members in groups.items()}
    random = np.random.default_rng(seed)
    wanted: dict[Split, float] = {"val": settings.val_share, "test": settings.test_share}
    given = Counter[Split](photo.split or "train" for photo in photos)
    notes = []
    if loose := [photo.name for photo in photos if photo.split is None and len(given) > 1]:
        notes.append(f"In no given split, so counted as training photos: {some_of(loose)}.")

    leaking = leaks(photos)
    chosen: dict[str, Split] = {
        name: members[0].split or "train" for name, members in groups.items() if name not in leaking
    }
    if leaking:
        chosen = _deal(
            strata, {name: given[name] for name in SPLITS if given[name]}, chosen, random
        )
        moved = sum((p.split or "train") != chosen[name] for name in leaking for p in groups[name])
        notes.append(
            f"The given splits leak: {len(leaking):,} groups of copies or related photos lay in "
            f"more than one ({some_of(leaking)}). The photos were regrouped into {len(groups):,} "
            f"groups, and {moved:,} changed split."
        )

    missing = {name: share for name, share in wanted.items() if name not in chosen.values()}
    train = {name: strata[name] for name in groups if chosen[name] == "train"}
    if len(train) <= len(missing):
        notes.append("The given splits leave too little to train on, so all were made anew.")
        missing, train = wanted, strata
    elif missing and len(given) > 1:
        notes.append(f"There was no {' or '.join(missing)} split, so it was taken from train.")
    if missing:
        chosen |= _deal(train, {"train": 1 - sum(missing.values()), **missing}, {}, random)

    placed = tuple(replace(p, split=chosen[p.group or p.name]) for p in photos)
    return placed, [*notes, *_gaps(placed, classes)]


def _gaps(photos: Sequence[Photo], classes: Classes) -> Iterator[str]:
    """What each split lacks. A defect beside a graver one gives no string its class."""
    drawn: dict[Split | None, set[str]] = {name: set() for name in SPLITS}
    whole: dict[Split | None, set[str]] = {name: set() for name in SPLITS}
    for photo in photos:
        drawn[photo.split].update(labels_of(photo))
        whole[photo.split].update(string.label for string in cut_strings(photo, classes))
    every_string = set[str]().union(*whole.values())
    for name in SPLITS:
        if lacking := every_string.union(*drawn.values()) - drawn[name] - whole[name]:
            yield f"The {name} split has no example of {some_of(sorted(lacking), 12)}."
        if hidden := (every_string & drawn[name]) - whole[name]:
            yield f"No string in the {name} split has the class {some_of(sorted(hidden), 12)}."


def cross_validation(
    photos: Sequence[Photo], classes: Classes, folds: int, seed: int
) -> list[tuple[Photo, ...]]:
    """The photos split once for each fold, so that each group validates exactly once."""
    dealt = deal_groups(photos, classes, [1] * folds, seed)
    if len(dealt) < folds:
        raise InputError(f"{folds} folds need as many groups of photos; there are {len(dealt)}.")
    return [
        tuple(
            replace(p, split="val" if dealt[p.group or p.name] == fold else "train") for p in photos
        )
        for fold in range(folds)
    ]


def in_folds(dataset: Dataset, folds: int, seed: int) -> list[Dataset]:
    """A data set for each fold. A single fold is the data set as it is."""
    if folds == 1:
        return [dataset]
    parts = cross_validation(dataset.photos, dataset.classes, folds, seed)
    return [replace(dataset, photos=photos) for photos in parts]


def deal_groups(
    photos: Sequence[Photo], classes: Classes, shares: Sequence[float], seed: int
) -> dict[str, int]:
    """Each group's part, where the parts have these shares of every class."""
    strata = {name: _strata(members, classes) for name, members in by_group(photos).items()}
    return _deal(strata, dict(enumerate(shares)), {}, np.random.default_rng(seed))


def _strata(photos: Sequence[Photo], classes: Classes) -> Counter[str]:
    """How many photos hold each class, be it that of a label or of a string."""
    counts = Counter[str]()
    for photo in photos:
        strings = [string.label for string in cut_strings(photo, classes)]
        counts.update({_PHOTOS, *labels_of(photo), *strings})
    return counts


def _deal(
    strata: Mapping[str, Counter[str]],
    shares: Mapping[Part, float],
    fixed: Mapping[str, Part],
    random: np.random.Generator,
) -> dict[str, Part]:
    """Deal the groups that are not fixed, so that each split gets its share of every class."""
    groups, splits = list(strata), list(shares)
    columns = sorted(set().union(*strata.values()))
    counts = np.array([[strata[group][column] for column in columns] for group in groups], float)
    sizes = counts[:, columns.index(_PHOTOS)]
    targets = np.outer(np.divide(list(shares.values()), sum(shares.values())), counts.sum(axis=0))
    dealt = np.array([splits.index(fixed[group]) if group in fixed else -1 for group in groups])
    held: NDArray[np.float64] = np.stack([counts[dealt == i].sum(0) for i in range(len(splits))])

    def give(group: int, to: int) -> None:
        dealt[group] = to
        held[to] += counts[group]

    # Large groups go first, while there is still room to even them out.
    order = np.argsort(-sizes * random.uniform(0.5, 1, len(groups)), kind="stable")
    # Before shares count, every split gets an example of each class, the rarest class first.
    for column in np.argsort((counts > 0).sum(axis=0), kind="stable"):
        for to in range(len(splits)):
            free = order[(dealt[order] < 0) & (counts[order, column] > 0)]
            reserved = (held.sum(axis=1) == 0).sum() - (not held[to].any())
            if not held[to, column] and len(free) and (dealt < 0).sum() > reserved:
                fitting = free[(counts[free] <= np.ceil(targets[to] - held[to])).all(axis=1)]
                give(fitting[0] if len(fitting) else free[sizes[free].argmin()], to)
    # Each other group goes where it adds least to the chi-squared distance from the targets.
    for group in order[dealt[order] < 0]:
        give(group, ((2 * held + counts[group]) / targets @ counts[group]).argmin())
    return {group: splits[to] for group, to in zip(groups, dealt, strict=True)}
