"""From a study's `data` section to a checked data set."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from insulab.datasets.classes import labels_of, require_stated, roles
from insulab.datasets.groups import leaks
from insulab.datasets.problems import summarise
from insulab.datasets.sample import Dataset, Photo
from insulab.datasets.settings import DataSettings
from insulab.datasets.splits import split
from insulab.datasets.survey import Survey, survey
from insulab.errors import InputError

_CAUSES_SHOWN = 10


def load_dataset(settings: DataSettings, seed: int) -> Dataset:
    """The data set for a search. Every photo has a split, and no group lies in two."""
    return for_a_search(survey(settings), settings, seed)


def for_a_search(found: Survey, settings: DataSettings, seed: int) -> Dataset:
    dataset = usable(found, settings)
    require_stated(found.labels, dataset.photos, settings)
    labels = {label for photo in dataset.photos for label in labels_of(photo)}
    if not labels:
        raise InputError(f"The labels in {settings.path} hold no object. Check their export.")
    if len(labels) == 1 and not any(photo.regions for photo in dataset.photos):
        raise InputError(
            f"{settings.path} has only one class, {labels.pop()}, so there is nothing to tell "
            "apart. Add photos of another class, or give the folder that holds all the classes."
        )
    photos, notes = split(dataset.photos, dataset.classes, settings, seed)
    scale = settings.scale or measure_scale(photo for photo in photos if photo.split != "test")
    if scale is None and (raw := [photo.name for photo in photos if photo.readings]):
        raise InputError(f"Only test photos, such as {raw[0]}, hold raw readings. Set data.scale.")
    return replace(dataset, photos=photos, scale=scale, notes=(*notes, *dataset.notes))


def read_dataset(settings: DataSettings) -> Dataset:
    """The data set with the splits that it came with, if any, for a trained model to score.

    The study's rules for grouping are left aside, since other photos have other names.
    """
    settings = settings.model_copy(update={"group_pattern": None, "group_by_folder": False})
    dataset = usable(survey(settings), settings)
    if leaking := leaks(dataset.photos):
        note = f"The given splits leak: {len(leaking):,} groups of photos lie in more than one."
        return replace(dataset, notes=(note, *dataset.notes))
    return dataset


def measure_scale(photos: Iterable[Photo]) -> tuple[float, float] | None:
    """The range of the raw frames' readings, less the most extreme frame in every hundred."""
    ranges = np.array([photo.readings for photo in photos if photo.readings])
    if not len(ranges):
        return None
    spare = len(ranges) // 100
    low, high = float(np.sort(ranges[:, 0])[spare]), float(np.sort(ranges[:, 1])[-1 - spare])
    return low, high if high > low else low + 1


def usable(found: Survey, settings: DataSettings) -> Dataset:
    """A survey's data set, or an InputError with the problems that rule it out."""
    if fatal := [problem for problem in found.problems if problem.fatal]:
        causes = "".join(f"\n  {line}" for line in summarise(fatal)[:_CAUSES_SHOWN])
        raise InputError(
            f"{settings.path} cannot be used as it is:{causes}\n"
            "`insulab data check` lists every problem."
        )
    if not found.photos:
        raise InputError(
            f"{settings.path} holds {len(found.unlabelled):,} photos and no labels. Give the "
            "folder that holds the label files too, or sort the photos into a folder per class."
        )
    classes, notes = roles(found.photos, settings)
    return Dataset(
        root=found.root,
        photos=found.photos,
        classes=classes,
        synthetic=found.synthetic,
        notes=(*summarise(found.problems), *notes),
        scale=settings.scale or measure_scale(p for p in found.photos if p.split != "test"),
    )
