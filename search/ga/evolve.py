"""GA-GD: evolve the head's initial weights, judging each chromosome by a short training."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, cast

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save
from torch import Tensor

from insulab.cluster.pool import Pool, worker_name
from insulab.datasets.sample import Dataset, Split
from insulab.errors import InputError, InsulabError
from insulab.models.catalog import make_task
from insulab.models.loop import initial_model
from insulab.models.settings import Recipe
from insulab.models.task import HasHead, Task
from insulab.progress import bar
from insulab.search.ga.fitness import Course, FeatureMaker, Fitness
from insulab.search.ga.genome import Genome, Segment, diversity
from insulab.search.ga.population import Individual, Population
from insulab.search.ga.settings import EvolveSettings
from insulab.search.stage import Row, Stage, failure_of, now
from insulab.store.files import Folder
from insulab.store.keys import key_of
from insulab.store.tables import EVALUATIONS

Runner = Callable[[Iterable[list[bytes]]], Iterator[tuple[int, list[Row]]]]

# Fixed, never taken from the number of workers: a batch's size can change a loss's last digits.
_CHROMOSOMES_IN_A_JOB = 16
_EXAMPLES_IN_A_JOB = 32


def evolve(stage: Stage, settings: EvolveSettings) -> Row:
    """Run the generations, evaluating only the chromosomes that the record lacks."""
    task, seed = make_task(stage.recipe.model, stage.dataset), stage.recipe.seed
    if not isinstance(task, HasHead):
        raise InputError("This model has no head to evolve. Set evolve.generations=0.")
    head = initial_model(task, seed).get_submodule(task.head)
    genome = Genome.of(head, settings.bits, settings.reach)
    layout = {"head": task.head, **asdict(genome)}
    _genomes(stage.folder, stage.key).write_json("layout.json", layout)

    population = Population(genome, genome.encode(head.state_dict()), settings, seed)
    control_rng = np.random.default_rng([seed, 2])
    with bar("evolve", settings.generations) as progress, Pool(stage.crew) as pool:
        course = _compute_course(stage, task, settings, pool)
        worker = pool.share(partial(_Worker, stage.recipe, stage.dataset, genome, course))
        judge = _Judge(stage, settings, partial(pool.run, worker))
        for generation in range(settings.generations):
            fresh = judge.unseen(population.members)
            control = [population.newcomer(control_rng) for _ in fresh if settings.random_control]
            count = judge.evaluate(generation, population.members, fresh, control)
            losses = {m.chromosome: judge.loss(m.chromosome) for m in population.members}
            best = min(loss for loss in losses.values() if loss is not None)
            population.advance(losses)
            progress.advance(note=f"{count} evaluated, validation loss {best:.4f}")
    return stage.outcome()


def stored_start(run: Folder, evaluation: Row) -> dict[str, Tensor]:
    """The initial weights of a recorded chromosome, by their names in the model."""
    folder = _genomes(run, evaluation["stage_key"])
    with folder.naming_damage("layout.json"):
        layout = folder.read_json("layout.json")
    segments = (Segment(s["name"], tuple(s["shape"]), s["limit"]) for s in layout["segments"])
    name = f"{evaluation['generation']}.safetensors"
    with folder.naming_damage(name, SafetensorError):
        stored = load(folder.read(name))
    decoded = Genome(tuple(segments), layout["bits"]).decode([stored[evaluation["key"]].tobytes()])
    return {f"{layout['head']}.{name}": weights[0] for name, weights in decoded.items()}


def _genomes(run: Folder, stage_key: str) -> Folder:
    return run / "genomes" / stage_key


def _compute_course(stage: Stage, task: Task, settings: EvolveSettings, pool: Pool) -> Course:
    """Frozen features, of just the examples that fitness uses however large the data set is."""
    rng, size = np.random.default_rng([stage.recipe.seed, 0]), stage.recipe.train.batch_size
    train = np.resize(rng.permutation(task.size("train")), ((settings.steps or 10), size)).tolist()
    val = sorted(rng.permutation(task.size("val"))[: settings.examples].tolist())
    jobs: list[tuple[Split, list[int]]] = [("train", indices) for indices in train]
    jobs += [("val", part) for part in _chunks(val, _EXAMPLES_IN_A_JOB)]
    done = dict(pool.run(pool.share(partial(FeatureMaker, stage.recipe, stage.dataset)), jobs))
    parts = [done[place] for place in range(len(jobs))]
    validation = tuple(map(np.concatenate, zip(*parts[(settings.steps or 10) :], strict=True)))
    return Course(parts[: (settings.steps or 10)], validation)


class _Worker:
    """Turns a job's chromosomes into the columns of their rows."""

    def __init__(self, recipe: Recipe, dataset: Dataset, genome: Genome, course: Course) -> None:
        task = make_task(recipe.model, dataset)
        head = initial_model(task, recipe.seed).get_submodule(cast(HasHead, task).head)
        self._fitness = Fitness(cast(HasHead, task), head, genome, course, recipe)

    def __call__(self, chromosomes: list[bytes]) -> list[Row]:
        started, clock = now(), time.perf_counter()
        try:
            outcomes = [_outcome(loss) for loss in self._fitness(chromosomes)]
        except Exception as error:
            outcomes = [_failure(failure_of(error))] * len(chromosomes)
        seconds = (time.perf_counter() - clock) / len(chromosomes)
        shared = {"started": started, "seconds": seconds, "worker": worker_name()}
        return [{**shared, **outcome} for outcome in outcomes]


class _Judge:
    """Gives each chromosome its loss: from the record if it is there, else from the workers."""

    def __init__(self, stage: Stage, settings: EvolveSettings, run: Runner) -> None:
        self._stage, self._settings, self._run = stage, settings, run
        self._rows = {row["key"]: row for row in stage.evaluations()}
        self._numbers: dict[str, int] = {}  # of every chromosome met in this sitting's replay

    def loss(self, chromosome: bytes) -> float | None:
        return cast(float | None, self._rows[self._key(chromosome)]["value"])

    def unseen(self, members: Sequence[Individual]) -> list[Individual]:
        distinct = {self._key(member.chromosome): member for member in members}
        return [one for key, one in distinct.items() if key not in self._numbers]

    def evaluate(
        self,
        generation: int,
        members: Sequence[Individual],
        fresh: Sequence[Individual],
        control: Sequence[Individual],
    ) -> int:
        """Returns how many the record lacked."""
        spread = {"diversity": diversity([member.chromosome for member in members])}
        bred = [self._row(one, generation, "search", spread) for one in fresh]
        rows = bred + [self._row(one, generation, "random", {}) for one in control]
        chromosomes = {self._key(one.chromosome): one.chromosome for one in (*fresh, *control)}
        # Jobs are cut before the known ones are dropped, so that resuming leaves them as they were.
        jobs = _chunks(rows, _CHROMOSOMES_IN_A_JOB)
        jobs = [new for job in jobs if (new := [r for r in job if r["key"] not in self._rows])]
        if jobs:
            self._store(generation, chromosomes)
        unrecorded: list[Row] = []
        for place, results in self._run([chromosomes[r["key"]] for r in job] for job in jobs):
            unrecorded += [row | result for row, result in zip(jobs[place], results, strict=True)]
            self._rows.update((row["key"], row) for row in unrecorded)
            # Failures wait for a success. If all fail, the machine is the likely cause, and a
            # record of that would stop every later attempt too.
            if any(self._rows.get(row["key"], {}).get("value") is not None for row in bred):
                self._stage.add(EVALUATIONS, unrecorded)
                unrecorded = []
        if bred and all(self._rows[row["key"]]["error"] for row in bred):
            reason = self._rows[bred[0]["key"]]["error"]
            raise InsulabError(f"All of generation {generation} failed, with {reason}")
        return sum(map(len, jobs))

    def _row(self, one: Individual, generation: int, role: str, metrics: dict[str, float]) -> Row:
        key = self._key(one.chromosome)
        number = self._numbers.setdefault(key, len(self._numbers))
        return {
            "key": key,
            "number": number,
            "role": role if number else "default",
            "metric": "loss",
            "goal": "min",
            "metrics": metrics,
            "generation": generation,
            "parents": [self._key(parent) for parent in one.parents],
            "parameters": json.dumps({}),
            "steps": self._settings.steps,
        }

    def _store(self, generation: int, chromosomes: dict[str, bytes]) -> None:
        """Before their rows, so that every recorded chromosome can be decoded."""
        folder, name = _genomes(self._stage.folder, self._stage.key), f"{generation}.safetensors"
        arrays = {key: np.frombuffer(packed, np.uint8) for key, packed in chromosomes.items()}
        # Another version of insulab may have bred other chromosomes into this generation.
        earlier = folder.read_or_none(name)
        folder.write(name, save({**(load(earlier) if earlier else {}), **arrays}))

    def _key(self, chromosome: bytes) -> str:
        return key_of(self._stage.key, chromosome)


def _outcome(loss: float) -> Row:
    if not math.isfinite(loss):
        return _failure(f"a loss of {loss}")
    return {"status": "complete", "value": loss, "error": None}


def _failure(reason: str) -> Row:
    return {"status": "failed", "value": None, "error": reason}


def _chunks(items: list[Any], size: int) -> list[list[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]
