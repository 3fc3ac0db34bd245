"""The one place that knows models by name."""

import inspect
import pkgutil

from insulab.datasets.sample import Dataset
from insulab.errors import InputError
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.classifier.task import ClassifierTask
from insulab.models.detector.settings import DetectorSettings
from insulab.models.detector.task import DetectorTask
from insulab.models.settings import ModelSettings
from insulab.models.task import Task


def make_task(settings: ModelSettings, dataset: Dataset) -> Task:
    """Raises InputError when the data cannot train this model."""
    if isinstance(settings, ClassifierSettings):
        return ClassifierTask(settings, dataset)
    if isinstance(settings, DetectorSettings):
        return DetectorTask(settings, dataset)
    try:
        kind = pkgutil.resolve_name(settings.kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the task {settings.kind}: {error}. Install its module, or add its "
            "folder to PYTHONPATH, on every node."
        ) from error
    options = settings.model_dump(exclude={"kind"}, exclude_unset=True)
    if options.get("weights") == "random":
        del options["weights"]
    try:
        inspect.signature(kind).bind(dataset, **options)
    except TypeError as error:
        raise InputError(f"The `model` section does not suit {settings.kind}: {error}.") from None
    task: Task = kind(dataset, **options)
    return task
