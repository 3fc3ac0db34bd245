"""GA-GD's fitness: the validation loss of a head after a few gradient steps from its genes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, vmap

from insulab.datasets.sample import Dataset, Split
from insulab.models.catalog import make_task
from insulab.models.hardware import Hardware
from insulab.models.loop import initial_model
from insulab.models.optimiser import make_optimiser
from insulab.models.settings import Recipe
from insulab.models.task import Batch, HasHead
from insulab.search.ga.genome import Genome

Arrays = tuple[NDArray[np.generic], ...]  # Ray shares arrays between a node's workers uncopied


class FeatureMaker:
    """Runs the frozen part of the model, once for each example that fitness will use."""

    def __init__(self, recipe: Recipe, dataset: Dataset) -> None:
        self._task = make_task(recipe.model, dataset)
        self._hardware = Hardware.detect(recipe.train.precision)
        self._model = self._hardware.place(initial_model(self._task, recipe.seed)).eval()

    def __call__(self, job: tuple[Split, Sequence[int]]) -> Arrays:
        batch = tuple(t.to(self._hardware.device) for t in self._task.batch(*job, seed=None))
        with torch.no_grad(), self._hardware.autocast():
            features = cast(HasHead, self._task).features(self._model, batch)
        return tuple(tensor.cpu().numpy() for tensor in features)


@dataclass(frozen=True)
class Course:
    """What every chromosome goes through: the same minibatches, then the same examination."""

    minibatches: list[Arrays]
    validation: Arrays


class Fitness:
    """Trains a whole batch of heads as one tensor, with the optimiser of the final training."""

    def __init__(
        self, task: HasHead, head: nn.Module, genome: Genome, course: Course, recipe: Recipe
    ) -> None:
        self._device = Hardware.detect().device
        self._task, self._head, self._genome = task, head.to(self._device), genome
        self._settings = recipe.train
        self._minibatches = [self._tensors(arrays) for arrays in course.minibatches]
        self._validation = self._tensors(course.validation)

    def __call__(self, chromosomes: Sequence[bytes]) -> list[float]:
        decoded = self._genome.decode(chromosomes)
        weights = {name: w.to(self._device).requires_grad_() for name, w in decoded.items()}
        # The optimisers work weight by weight and the losses are summed, so heads never interact.
        optimiser = make_optimiser(weights.values(), self._settings)
        self._head.train()
        for minibatch in self._minibatches:
            optimiser.zero_grad()
            self._losses(weights, minibatch).sum().backward()
            optimiser.step()
        self._head.eval()
        with torch.no_grad():
            return self._losses(weights, self._validation).tolist()

    def _losses(self, weights: dict[str, Tensor], features: Batch) -> Tensor:
        def loss(own: dict[str, Tensor]) -> Tensor:
            return self._task.head_loss(lambda *x: functional_call(self._head, own, x), features)

        losses: Tensor = vmap(loss)(weights)
        return losses

    def _tensors(self, arrays: Arrays) -> Batch:
        return tuple(torch.tensor(array, device=self._device) for array in arrays)
