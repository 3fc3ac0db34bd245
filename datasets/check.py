"""What `insulab data check` finds: counts, shapes, leaks and every problem."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from insulab.datasets.classes import roles
from insulab.datasets.groups import by_group, describe_leak, leaks
from insulab.datasets.loading import for_a_search, measure_scale
from insulab.datasets.problems import Problem
from insulab.datasets.sample import IGNORE, SPLITS, Dataset, Region
from insulab.datasets.settings import DataSettings
from insulab.datasets.sheet import contact_sheet
from insulab.datasets.survey import Survey
from insulab.errors import InputError

_LEAK = "copies or related photos leak across splits. A run regroups them."


def problems_of(found: Survey) -> list[Problem]:
    """Every problem, leaks included, with those that would stop a run first."""
    leaking = [
        Problem(members[0].name, _LEAK, False, describe_leak(members))
        for members in leaks(found.photos).values()
    ]
    return sorted([*leaking, *found.problems], key=lambda problem: not problem.fatal)


def findings(found: Survey, settings: DataSettings) -> dict[str, Any]:
    """The object that `--json` prints."""
    photos = found.photos
    regions = [region for photo in photos for region in photo.regions]
    labels = Counter(photo.label for photo in photos if photo.label is not None)
    objects = Counter(region.label for region in regions if region.label != IGNORE)
    if found.format in ("class-folders", "parquet"):
        objects = labels  # these formats cannot draw, so each photo shows one object
    splits = Counter(photo.split for photo in photos)
    classes, notes = roles(photos, settings)
    return {
        "format": found.format,
        "synthetic": found.synthetic,
        "images": len(photos) + len(found.unlabelled),
        "unlabelled": len(found.unlabelled),
        "negatives": sum(not photo.regions and photo.label is None for photo in photos),
        "splits": {split: splits[split] for split in SPLITS if splits[split]},
        "objects": dict(sorted(objects.items())),
        "photo_classes": dict(sorted(labels.items())),
        "roles": asdict(classes),
        "shapes": dict(Counter(map(_shape, regions)).most_common()),
        "groups": len(by_group(photos)),
        "leaking_groups": len(leaks(photos)),
        "scale": settings.scale or measure_scale(p for p in photos if p.split != "test"),
        "notes": [*(notes if photos else ()), *_obstacles(found, settings)],
        "problems": [
            {
                "file": problem.file,
                "cause": problem.cause,
                "detail": problem.detail,
                "severity": "error" if problem.fatal else "warning",
            }
            for problem in problems_of(found)
        ],
    }


def class_names(result: dict[str, Any]) -> list[str]:
    """The classes of `findings`, in the order that numbers them on the contact sheet."""
    return sorted({*result["objects"], *result["photo_classes"]})


def sheet_of(found: Survey, settings: DataSettings, result: dict[str, Any]) -> bytes:
    photos = found.photos or found.unlabelled
    scale = result["scale"] or measure_scale(photos)
    dataset = Dataset(found.root, photos, roles(photos, settings)[0], scale=scale)
    return contact_sheet(dataset, class_names(result))


def _obstacles(found: Survey, settings: DataSettings) -> list[str]:
    """Why sound files are still not enough to train on. They may yet be scored or converted."""
    try:
        if not any(problem.fatal for problem in found.problems):
            for_a_search(found, settings, seed=0)
    except InputError as error:
        return [f"A run cannot train on this: {error}"]
    return []


def _shape(region: Region) -> str:
    if region.crowd:
        return "ignored" if region.label == IGNORE else "crowd"
    if region.outline:
        return "outline"
    return "rotated box" if region.box.angle else "box"
