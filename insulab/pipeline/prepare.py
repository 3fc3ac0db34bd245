"""Everything that can be found wrong without Ray, found before it starts."""

from dataclasses import asdict
from typing import Any

from insulab.datasets.loading import load_dataset
from insulab.datasets.sample import Dataset
from insulab.datasets.synthetic import write_scenes
from insulab.errors import InputError
from insulab.schema import Study
from insulab.store.files import open_folder


def prepare(study: Study) -> tuple[Dataset, dict[str, Any]]:
    """The checked data, and its description for the run's `data.json`."""
    dataset = _load(study)

    from insulab.models.catalog import make_task  # torch takes seconds, so bad data fails first

    task = make_task(study.model, dataset)
    census = task.census()
    task.build()  # the weights are there, and fit
    study.folder.check_writable()
    splits = [photo.split for photo in dataset.photos]
    return dataset, {
        **asdict(census),
        "root": dataset.root,
        "synthetic": dataset.synthetic,
        "notes": [*dataset.notes, *census.notes],
        "photos": {split: splits.count(split) for split in census.items},
    }


def _load(study: Study) -> Dataset:
    settings = study.data
    if settings.path is None:
        assert settings.synthetic is not None
        write_scenes(study.folder / "data", settings.synthetic, study.seed)
        settings = settings.model_copy(update={"path": str(study.folder / "data")})
    elif _holds(settings.path, study):
        raise InputError(
            f"The run {study.folder} would lie among its own data, and be read as part of it. "
            f"Set storage to a folder outside {settings.path}."
        )
    return load_dataset(settings, study.seed)


def _holds(path: str, study: Study) -> bool:
    data, run = open_folder(path), study.folder
    if data.local and run.local:
        return run.local.resolve().is_relative_to(data.local.resolve())
    return f"{run}/".startswith(f"{str(data).rstrip('/')}/")
