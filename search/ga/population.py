"""The genetic algorithm: DEAP's individuals, selection and hall of fame, on packed chromosomes."""

import math
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy

import numpy as np
from deap import algorithms, base, tools
from numpy.random import Generator

from insulab.search.ga.genome import Genome, mutate
from insulab.search.ga.settings import EvolveSettings


class Loss(base.Fitness):  # type: ignore[misc]
    weights = (-1.0,)


class Individual:
    def __init__(self, chromosome: bytes, parents: tuple[bytes, ...] = ()) -> None:
        self.chromosome, self.parents = chromosome, parents
        self.fitness = Loss()

    def __deepcopy__(self, memo: object) -> "Individual":
        twin = Individual(self.chromosome, self.parents)
        twin.fitness = copy(self.fitness)
        return twin


class Population:
    """The seed and the losses it is told decide everything, so replaying them resumes it."""

    def __init__(self, genome: Genome, default: bytes, settings: EvolveSettings, seed: int) -> None:
        self._genome, self._settings = genome, settings
        self._rng: Generator = np.random.default_rng([seed, 1])
        self._elites = tools.HallOfFame(settings.elites, lambda a, b: a.chromosome == b.chromosome)
        self._toolbox = base.Toolbox()
        self._toolbox.register("select", tools.selTournament, tournsize=settings.tournament)
        self._toolbox.register("clone", lambda one: Individual(one.chromosome, (one.chromosome,)))
        self._toolbox.register("mate", self._mate)
        self._toolbox.register("mutate", self._mutate)
        others = [self.newcomer(self._rng) for _ in range(settings.population - 1)]
        self.members = [Individual(default), *others]

    def newcomer(self, rng: Generator) -> Individual:
        """A start as large as the default one; evolution may then use the rest of the range."""
        return Individual(self._genome.random(rng, 1 / self._settings.reach))

    def advance(self, losses: Mapping[bytes, float | None]) -> None:
        """Breed the next generation. A failed member's loss is None."""
        for member in self.members:
            loss = losses[member.chromosome]
            # Never NaN, which compares false with everything and could unseat the best.
            member.fitness.values = (math.inf if loss is None else loss,)
        self._elites.update(self.members)
        with _global_random(int(self._rng.integers(2**63))):
            parents = self._toolbox.select(self.members, len(self.members) - len(self._elites))
            children = algorithms.varAnd(parents, self._toolbox, self._settings.crossover, 1.0)
        self.members = [*self._elites, *children]

    def _mate(self, a: Individual, b: Individual) -> tuple[Individual, Individual]:
        parents = tuple(dict.fromkeys([a.chromosome, b.chromosome]))
        first, second = self._genome.cross(a.chromosome, b.chromosome, self._rng)
        return Individual(first, parents), Individual(second, parents)

    def _mutate(self, child: Individual) -> tuple[Individual]:
        child.chromosome = mutate(child.chromosome, self._settings.mutation, self._rng)
        return (child,)


@contextmanager
def _global_random(seed: int) -> Iterator[None]:
    """DEAP draws from the `random` module, whose state belongs to the caller."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
