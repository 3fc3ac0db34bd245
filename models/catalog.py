"""The one place that knows models by name."""

from insulab.datasets.sample import Dataset
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.classifier.task import ClassifierTask
from insulab.models.task import Task


def make_task(settings: ClassifierSettings, dataset: Dataset) -> Task:
    """Raises InputError when the data cannot train this model."""
    return ClassifierTask(settings, dataset)
