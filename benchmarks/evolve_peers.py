"""GA-GD as a user of another library would write it, for evolve.py.

Each function breeds with tournaments, crossover, mutation and elites, and gives the number of
evaluations that it made.
"""

import logging
import random

import numpy as np
import pygad
import ray
import torch
from deap import algorithms, base, creator, tools
from evotorch import Problem
from evotorch.algorithms import GeneticAlgorithm
from evotorch.operators import GaussianMutation, TwoPointCrossOver
from torch.nn import functional
from torch.nn.utils import vector_to_parameters

REACH = 0.1

logging.getLogger("evotorch").setLevel(logging.WARNING)
creator.create("Loss", base.Fitness, weights=(-1.0,))
creator.create("Bits", list, fitness=creator.Loss)


class Fitness:
    """The validation loss after the steps, on one model that is built once."""

    def __init__(self, model, minibatches, validation):
        self.model, self.minibatches, self.validation = model, minibatches, validation
        self.genes, self.calls = sum(weights.numel() for weights in model.parameters()), 0

    def __call__(self, vector):
        self.calls += 1
        vector_to_parameters(vector.float().clone(), self.model.parameters())
        optimiser = torch.optim.AdamW(self.model.parameters(), 3e-3, fused=True)
        self.model.train()
        with torch.enable_grad():
            for inputs, targets in self.minibatches:
                optimiser.zero_grad()
                functional.cross_entropy(self.model(inputs), targets).backward()
                optimiser.step()
        inputs, targets = self.validation
        with torch.no_grad():
            return functional.cross_entropy(self.model.eval()(inputs), targets).item()


def evotorch_search(fitness, population, generations):
    bounds = (-REACH, REACH)
    problem = Problem("min", fitness, solution_length=fitness.genes, initial_bounds=bounds)
    operators = [
        TwoPointCrossOver(problem, tournament_size=3),
        GaussianMutation(problem, stdev=0.01),
    ]
    search = GeneticAlgorithm(problem, operators=operators, popsize=population, re_evaluate=False)
    search.run(generations - 1)
    return fitness.calls


def pygad_search(fitness, population, generations):
    rng = np.random.default_rng(0)
    first = rng.uniform(-REACH, REACH, (population, fitness.genes)).astype(np.float32)
    pygad.GA(
        num_generations=generations - 1,
        num_parents_mating=population // 2,
        fitness_func=lambda search, solution, index: -fitness(torch.from_numpy(solution)),
        initial_population=first,
        gene_type=np.float32,
        parent_selection_type="tournament",
        crossover_type="two_points",
        mutation_percent_genes=1.6,  # as many genes as our bit flips touch
        random_mutation_min_val=-0.01,
        random_mutation_max_val=0.01,
        keep_elitism=2,
        suppress_warnings=True,
    ).run()
    return fitness.calls


def deap_search(fitness, population, generations):
    shared = ray.put(fitness)

    @ray.remote
    def evaluate(fitness, bits):
        levels = torch.from_numpy(np.packbits(bits))
        return (fitness(REACH * (levels / 127.5 - 1)),)

    def on_ray(task, individuals):
        return ray.get([task(shared, list(bits)) for bits in individuals])

    toolbox = base.Toolbox()
    toolbox.register("map", on_ray)
    toolbox.register("evaluate", evaluate.remote)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.002)
    first = [creator.Bits(random.choices((0, 1), k=8 * fitness.genes)) for _ in range(population)]
    _, log = algorithms.eaSimple(first, toolbox, 0.9, 1.0, generations - 1, verbose=False)
    return sum(log.select("nevals"))
