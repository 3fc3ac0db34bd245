"""Fitness where only the head evolves: many heads train as one tensor, on frozen features."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, vmap

from insulab.datasets.sample import Split
from insulab.models.hardware import Hardware
from insulab.models.loop import initial_model
from insulab.models.optimiser import make_optimiser
from insulab.models.task import Batch, HasHead
from insulab.search.ga.course import Job, Result, reseed, set_rate
from insulab.search.ga.genome import Genome
from insulab.search.ga.subject import Subject

Arrays = tuple[NDArray[np.generic], ...]  # Ray shares arrays between a node's workers uncopied


class Features(NamedTuple):
    minibatches: list[Arrays]
    validation: Arrays


class FeatureMaker:
    """Runs the frozen part of the model, once for each example that fitness will use."""

    def __init__(self, subject: Subject) -> None:
        self._task = subject.task()
        self._hardware = Hardware.detect(subject.recipe.train.precision)
        self._model = self._hardware.place(initial_model(self._task, subject.recipe.seed)).eval()

    def __call__(self, job: tuple[Split, Sequence[int]]) -> Arrays:
        batch = tuple(t.to(self._hardware.device) for t in self._task.batch(*job, seed=None))
        with torch.no_grad(), self._hardware.autocast():
            features = cast(HasHead, self._task).features(self._model, batch)
        return tuple(tensor.cpu().numpy() for tensor in features)


class HeadFitness:
    def __init__(self, subject: Subject, genome: Genome, features: Features) -> None:
        task, self._recipe, self._genome = subject.task(), subject.recipe, genome
        self._task, self._device = cast(HasHead, task), Hardware.detect().device
        head = initial_model(task, self._recipe.seed).get_submodule(self._task.head)
        self._head = head.to(self._device)
        for layer in head.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _WeightsFirst
        self._minibatches = [self._tensors(arrays) for arrays in features.minibatches]
        self._validation = self._tensors(features.validation)

    def __call__(self, job: Job) -> list[Result]:
        decoded = self._genome.decode(job.chromosomes)
        stored = {name: w.to(self._device).requires_grad_() for name, w in decoded.items()}
        # The optimisers work weight by weight and the losses are summed, so heads never interact.
        optimiser = make_optimiser(stored.values(), self._recipe.train)
        reseed(self._recipe.seed)
        self._head.train()
        for step, minibatch in enumerate(self._minibatches[: job.steps]):
            set_rate(optimiser, self._recipe.train, step, job.steps)
            optimiser.zero_grad()
            self._losses(stored, minibatch).sum().backward()
            optimiser.step()
        self._head.eval()
        with torch.no_grad():
            losses = self._losses(stored, self._validation).tolist()
        ends = ({name: w[i] for name, w in stored.items()} for i in range(len(losses)))
        return [
            Result(loss, job.steps, trained=self._genome.encode(end) if job.write_back else None)
            for loss, end in zip(losses, ends, strict=True)
        ]

    def _losses(self, stored: dict[str, Tensor], features: Batch) -> Tensor:
        def loss(own: dict[str, Tensor]) -> Tensor:
            return self._task.head_loss(lambda *x: functional_call(self._head, own, x), features)

        prefix = f"{self._task.head}."
        inside = {name.removeprefix(prefix): w for name, w in stored.items()}
        losses: Tensor = vmap(loss, randomness="same")(inside)
        return losses

    def _tensors(self, arrays: Arrays) -> Batch:
        return tuple(torch.tensor(array, device=self._device) for array in arrays)


class _WeightsFirst(nn.Linear):
    """In this order `vmap` stacks all heads into one product, whose gradient needs no copy."""

    def forward(self, input: Tensor) -> Tensor:
        columns = self.weight @ input.reshape(-1, self.in_features).T
        if self.bias is not None:
            columns = columns + self.bias[:, None]
        return columns.T.reshape(*input.shape[:-1], self.out_features)
