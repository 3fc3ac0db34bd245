from copy import deepcopy

import numpy as np
import pytest
import torch

from insulab.models.catalog import make_task
from insulab.models.loop import initial_model
from insulab.models.optimiser import make_optimiser
from insulab.search.ga.fitness import Course, FeatureMaker, Fitness
from insulab.search.ga.genome import Genome


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_batch_of_heads_trains_as_each_would_alone(tiny_recipe, tiny_data, optimizer):
    recipe = tiny_recipe.varied({"train.optimizer": optimizer})
    task, features = make_task(recipe.model, tiny_data), FeatureMaker(recipe, tiny_data)
    minibatches = [features(("train", range(first, first + 8))) for first in (0, 8, 16)]
    course = Course(minibatches, features(("val", range(10))))
    head = initial_model(task, 0).get_submodule(task.head)
    genome = Genome.of(head, 8, 2)
    chromosomes = [genome.random(np.random.default_rng(seed), 1) for seed in range(5)]

    def alone(chromosome):
        own = deepcopy(head)
        own.load_state_dict({name: w[0] for name, w in genome.decode([chromosome]).items()})
        optimiser = make_optimiser(own.parameters(), recipe.train)
        for minibatch in minibatches:
            optimiser.zero_grad()
            task.head_loss(own, tuple(map(torch.tensor, minibatch))).backward()
            optimiser.step()
        return task.head_loss(own, tuple(map(torch.tensor, course.validation))).item()

    expected = [alone(chromosome) for chromosome in chromosomes]
    assert Fitness(task, head, genome, course, recipe)(chromosomes) == pytest.approx(expected, 1e-4)
    assert len(set(expected)) == 5
