"""Fitness for any other mix of genes: the whole model trains, one chromosome at a time."""

from functools import lru_cache
from typing import cast

import torch
from torch import Tensor, nn

from insulab.models.loop import Trainer, copied, initial_model
from insulab.models.task import Batch, HasAnchors, HasFitness
from insulab.search.ga.course import Course, Job, Result, reseed, set_rate
from insulab.search.ga.genome import Genome
from insulab.search.ga.subject import Subject

_KEPT = 64  # minibatches in memory; a finalist's long run loads its own


class OverlapFitness:
    """Where only anchors evolve and no step is taken: how far they are from the labelled boxes."""

    def __init__(self, subject: Subject, genome: Genome) -> None:
        self._task, self._genome = cast(HasAnchors, subject.task()), genome

    def __call__(self, job: Job) -> list[Result]:
        [anchors] = self._genome.decode(job.chromosomes).values()
        return [Result(1 - c, 0, {"coverage": c}) for c in map(self._task.coverage, anchors)]


class WholeFitness:
    def __init__(self, subject: Subject, genome: Genome, course: Course) -> None:
        self._subject, self._genome, self._course = subject, genome, course
        self._task = subject.task()
        self._model = initial_model(self._task, subject.recipe.seed)
        self._default = copied(self._model.state_dict())
        norms = (m for m in self._model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm))
        self._new_norms = {m: m.momentum or 0 for m in norms if _is_new(m.running_var)}
        self._validation = [self._task.batch("val", part, None) for part in course.validation]
        self._minibatch = lru_cache(_KEPT)(self._load)

    def __call__(self, job: Job) -> list[Result]:
        return [self._examine(chromosome, job) for chromosome in job.chromosomes]

    def _examine(self, chromosome: bytes, job: Job) -> Result:
        genes, metrics = self._genome.genes(chromosome), {}
        for name in self._genome.names("anchors"):
            metrics["coverage"] = cast(HasAnchors, self._task).coverage(genes.state[name])
            if metrics["coverage"] < job.least_coverage:
                return Result(None, 0, metrics)

        recipe, model = self._subject.recipe.varied(genes.settings), self._model.train()
        model.load_state_dict(self._default | genes.state)
        same = recipe.model == self._subject.recipe.model
        task = self._task if same else self._subject.make(recipe.model)
        trainer = Trainer(task, model, recipe.train, recipe.seed)
        reseed(recipe.seed)
        for step in range(job.steps):
            if job.worst_early is not None and step and step == job.steps // 3:
                metrics["early"] = self._loss(trainer, self._validation[:1])
                if metrics["early"] > job.worst_early:
                    return Result(None, step, metrics)
                model.train()
            set_rate(trainer.optimiser, recipe.train, step, job.steps)
            for norm, momentum in self._new_norms.items():
                # Else a short run would be validated with statistics that are still mostly 0 and 1.
                norm.momentum = max(momentum, 2 / (step + 2))
            trainer.step(_on(trainer, self._minibatch(step)))

        trained, state = None, model.state_dict()
        if job.write_back:
            weights = {name: state[name] for name in self._genome.names("weights")}
            trained = self._genome.encode(weights, chromosome)
        return Result(self._loss(trainer, self._validation), job.steps, metrics, trained)

    def _loss(self, trainer: Trainer, batches: list[Batch]) -> float:
        """By the study's own task, so that smaller loss weights in the genes gain nothing."""
        task, model = self._task, trainer.model.eval()

        def loss(batch: Batch) -> Tensor:
            if isinstance(task, HasFitness):
                return task.fitness(model, batch)
            return task.loss(model, batch, task.phases[-1])

        sizes = [len(part) for part in self._course.validation[: len(batches)]]
        with torch.no_grad(), trainer.hardware.autocast():
            losses = [float(loss(_on(trainer, batch))) for batch in batches]
        return sum(size * own for size, own in zip(sizes, losses, strict=True)) / sum(sizes)

    def _load(self, step: int) -> Batch:
        seed = (self._subject.recipe.seed, step)
        return self._task.batch("train", self._course.minibatches[step], seed)


def _is_new(variances: Tensor | None) -> bool:
    return variances is not None and bool((variances == 1).all())


def _on(trainer: Trainer, batch: Batch) -> Batch:
    return tuple(tensor.to(trainer.hardware.device) for tensor in batch)
