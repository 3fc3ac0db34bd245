"""The genetic algorithm: DEAP's individuals, selection and hall of fame, on packed chromosomes."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property

from deap import algorithms, base, tools
from numpy.random import Generator

from insulab.search.ga.genome import Genome
from insulab.search.ga.settings import EvolveSettings
from insulab.store.keys import key_of


class Loss(base.Fitness):  # type: ignore[misc]
    weights = (-1.0,)


class Individual:
    def __init__(self, chromosome: bytes, parents: tuple[str, ...] = ()) -> None:
        self.chromosome, self.parents = chromosome, parents
        self.fitness = Loss()

    @cached_property
    def digest(self) -> str:
        return key_of(self.chromosome)

    def __deepcopy__(self, memo: object) -> "Individual":
        twin = copy(self)
        twin.fitness = copy(self.fitness)
        return twin


class Population:
    """The generator and the losses it is told decide everything, so replaying them resumes it."""

    def __init__(
        self, genome: Genome, first: Sequence[bytes], settings: EvolveSettings, rng: Generator
    ) -> None:
        self._genome, self._settings, self._rng = genome, settings, rng
        self._elites = tools.HallOfFame(settings.elites, lambda a, b: a.digest == b.digest)
        self._toolbox = base.Toolbox()
        self._toolbox.register("mate", self._mate)
        self._toolbox.register("mutate", self._mutate)
        if settings.selection == "tournament":
            self._toolbox.register("select", tools.selTournament, tournsize=settings.tournament)
        else:
            self._toolbox.register("select", _from_the_better_half)
        self.members = [Individual(chromosome) for chromosome in first]

    def advance(self, losses: Mapping[str, float | None], trained: Mapping[str, bytes]) -> None:
        """Breed the next generation. Both are by digest; a member that failed has no loss.

        A parent that is in `trained` hands on that chromosome in place of its own.
        """
        for member in self.members:
            loss = losses[member.digest]
            # Never NaN, which compares false with everything and could unseat the best.
            member.fitness.values = (math.inf if loss is None else loss,)
        self._elites.update(self.members)
        self._toolbox.register(
            "clone", lambda one: Individual(trained.get(one.digest, one.chromosome), (one.digest,))
        )
        with _global_random(int(self._rng.integers(2**63))):
            parents = self._toolbox.select(self.members, len(self.members) - len(self._elites))
            children = algorithms.varAnd(parents, self._toolbox, self._settings.crossover, 1.0)
        self.members = [*self._elites, *children]

    def _mate(self, a: Individual, b: Individual) -> tuple[Individual, Individual]:
        parents = tuple(dict.fromkeys(a.parents + b.parents))
        mating = self._settings.mating
        first, second = self._genome.cross(a.chromosome, b.chromosome, self._rng, mating)
        return Individual(first, parents), Individual(second, parents)

    def _mutate(self, child: Individual) -> tuple[Individual]:
        mutant = self._genome.mutate(child.chromosome, self._settings.mutation, self._rng)
        return (Individual(mutant, child.parents),)


def _from_the_better_half(members: list[Individual], count: int) -> list[Individual]:
    return list(tools.selRandom(tools.selBest(members, len(members) // 2), count))


@contextmanager
def _global_random(seed: int) -> Iterator[None]:
    """DEAP draws from the `random` module, whose state belongs to the caller."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
