"""The one place that knows models by name."""

from insulab.datasets.sample import Dataset
from insulab.models.classifier.settings import MGFNetSettings
from insulab.models.classifier.task import MGFNetTask
from insulab.models.task import Task


def make_task(settings: MGFNetSettings, dataset: Dataset) -> Task:
    """Raises InputError when the data cannot train this model."""
    return MGFNetTask(settings, dataset)
