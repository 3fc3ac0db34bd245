"""Reading labelled photos for a bundle to be scored on."""

from dataclasses import replace
from os import PathLike, fspath
from typing import Any, NamedTuple

from insulab.datasets.loading import read_dataset
from insulab.datasets.sample import Dataset
from insulab.datasets.settings import DataSettings
from insulab.errors import InputError
from insulab.models.bundle import Bundle


class Examination(NamedTuple):
    dataset: Dataset  # only the photos to score
    left_out: int

    def facts(self) -> dict[str, Any]:
        """What every `evaluate` says of its data."""
        return {
            "photos": len(self.dataset.photos),
            "left_out": self.left_out,
            "synthetic": self.dataset.synthetic,
            "notes": list(self.dataset.notes),
        }


def settings_of(*bundles: Bundle) -> DataSettings:
    """How the first bundle's data was read, with classes spelt as the bundles spell them."""
    described = [bundle.description for bundle in bundles]
    settings = DataSettings(**described[0]["data"]) if described else DataSettings()
    spelling = {name: name for one in described for name in one["classes"]} | settings.class_map
    return settings.model_copy(update={"class_map": spelling})


def read_as(data: str | PathLike[str], *bundles: Bundle) -> Dataset:
    return read_dataset(settings_of(*bundles).model_copy(update={"path": fspath(data)}))


def examination(data: str | PathLike[str], *bundles: Bundle) -> Examination:
    """The test split, or all when there is none, less the photos that a bundle has seen."""
    dataset = read_as(data, *bundles)
    photos = dataset.only(["test"]).photos or dataset.photos
    seen = {name for bundle in bundles for name in bundle.has_seen(photos)}
    if len(seen) == len(photos):
        raise InputError(
            f"{data} has nothing to score: the model was trained or tuned on {len(seen):,} "
            f"of the {len(photos):,} photos. Give it new ones."
        )
    unseen = tuple(photo for photo in photos if photo.name not in seen)
    return Examination(replace(dataset, photos=unseen), len(seen))


def require_boxes(dataset: Dataset, known: list[str]) -> None:
    """Data that a detector of these classes can be scored on."""
    if any(p.label for p in dataset.photos) and not any(p.regions for p in dataset.photos):
        raise InputError(
            f"{dataset.root} has a class for each photo, and a detector is scored on boxes or "
            "outlines. Give data that has those, or try `insulab inspect`."
        )
    require_known((*dataset.classes.strings, *dataset.classes.defects), known, dataset)


def require_known(found: tuple[str, ...], known: list[str], dataset: Dataset) -> None:
    if unknown := [name for name in found if name not in known]:
        raise InputError(
            f"{dataset.root} has the class {unknown[0]}, and the model knows only "
            f"{', '.join(known)}. Rename it with `insulab data convert --map`."
        )
