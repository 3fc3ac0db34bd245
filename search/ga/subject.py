"""What is evolved: a recipe, and a way to make its task wherever a worker runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

from insulab.datasets.sample import Dataset
from insulab.models.catalog import make_task
from insulab.models.settings import ModelSettings, Recipe
from insulab.models.task import Task


@dataclass(frozen=True)
class Subject:
    recipe: Recipe
    make: Callable[[ModelSettings], Task]

    @classmethod
    def of(cls, recipe: Recipe, dataset: Dataset) -> Self:
        return cls(recipe, partial(make_task, dataset=dataset))

    def task(self) -> Task:
        return self.make(self.recipe.model)
