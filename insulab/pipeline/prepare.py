"""Everything that can be found wrong without Ray, found before it starts."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from insulab.datasets.loading import load_dataset
from insulab.datasets.sample import Dataset
from insulab.datasets.splits import in_folds
from insulab.datasets.synthetic import write_scenes
from insulab.errors import InputError
from insulab.schema import Study
from insulab.search.warm_start import hints
from insulab.store.files import open_folder

if TYPE_CHECKING:
    from insulab.models.task import Task


def prepare(study: Study, comparing: bool) -> tuple[Dataset, dict[str, Any]]:
    """The checked data, and its description for the run's `data.json`."""
    dataset = _load(study)

    from insulab.models.catalog import make_task  # torch takes seconds, so bad data fails first

    task = make_task(study.model, dataset)
    census = task.census()
    for parameters in study.compare.variants.values() if comparing else _models_to_try(study):
        make_task(study.recipe.varied(parameters).model, dataset).build()  # its weights are there
    if study.sweep.trials and not comparing and not study.folder.exists("stages/sweep.json"):
        _check_sweep(study, dataset)
    if not comparing and _genome_is_in_doubt(study, task):
        from insulab.search.ga.layout import check_genome

        check_genome(study.recipe, dataset, study.evolve)
    study.folder.check_writable()
    splits = [photo.split for photo in dataset.photos]
    return dataset, {
        **asdict(census),
        "root": dataset.root,
        "synthetic": dataset.synthetic,
        "notes": [*dataset.notes, *census.notes],
        "photos": {split: splits.count(split) for split in census.items},
    }


def _genome_is_in_doubt(study: Study, task: "Task") -> bool:
    """Laying one out builds two models. A head's always will do, as has one that was evolved."""
    from insulab.models.task import HasHead

    evolve = study.evolve
    usual = evolve.layers is None and not evolve.settings and not evolve.start_from
    if not evolve.generations or (usual and isinstance(task, HasHead)):
        return False
    return not study.folder.exists("stages/evolve.json")


def _check_sweep(study: Study, dataset: Dataset) -> None:
    """Now, while the study can still be changed under the same name."""
    from insulab.models.catalog import make_task
    from insulab.search.jury import set_aside

    hints(study.sweep)
    if (folds := study.sweep.folds) > 1:
        searched = set_aside(dataset, study.recipe, study.verdict).searched
        for fold in in_folds(searched, folds, study.seed):
            try:
                make_task(study.model, fold)
            except InputError as error:
                raise InputError(f"sweep.folds={folds} is too many. In one fold: {error}") from None


def _models_to_try(study: Study) -> list[dict[str, Any]]:
    """The study's own, and each name that the sweep can put in its place."""
    space = study.sweep.space if study.sweep.trials else {}
    choices = [(key, c) for key, dimension in space.items() for c in dimension.choices or ()]
    return [{}, *({k: c} for k, c in choices if k.startswith("model.") and isinstance(c, str))]


def _load(study: Study) -> Dataset:
    settings = study.data
    if settings.path is None:
        assert settings.synthetic is not None
        write_scenes(study.folder / "data", settings.synthetic, study.seed)
        settings = settings.model_copy(update={"path": str(study.folder / "data")})
    elif study.folder.lies_in(open_folder(settings.path)):
        raise InputError(
            f"The run {study.folder} would lie among its own data, and be read as part of it. "
            f"Set storage to a folder outside {settings.path}."
        )
    return load_dataset(settings, study.seed)
