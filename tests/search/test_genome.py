import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from insulab.search.ga.genome import Genome, Segment, diversity, mutate
from insulab.search.ga.population import Population
from insulab.search.ga.settings import EvolveSettings

seeds, widths = st.integers(0, 2**32 - 1), st.sampled_from([8, 16])


def bits_of(chromosome):
    return np.unpackbits(np.frombuffer(chromosome, np.uint8))


@given(seeds, widths)
def test_weights_come_back_within_half_a_step(seed, bits):
    torch.manual_seed(seed)
    module = nn.Sequential(nn.Conv2d(2, 3, 3), nn.Linear(5, 2))
    genome = Genome.of(module, bits, reach=2)
    chromosome = genome.encode(module.state_dict())
    decoded = genome.decode([chromosome])
    assert 8 * len(chromosome) == bits * sum(p.numel() for p in module.parameters())
    for segment in genome.segments:
        error = decoded[segment.name][0] - module.state_dict()[segment.name]
        assert error.abs().max() <= 1.01 * segment.limit / (2**bits - 1)


def test_neighbouring_values_differ_in_one_bit():
    genome = Genome((Segment("w", (256,), 1.0),), 8)
    codes = np.frombuffer(genome.encode({"w": torch.linspace(-1, 1, 256)}), np.uint8)
    assert (np.bitwise_count(codes[1:] ^ codes[:-1]) == 1).all()


@given(seeds, widths, st.floats(0, 1))
def test_children_share_out_their_parents_genes_and_stay_in_range(seed, bits, rate):
    genome, rng = Genome((Segment("w", (7, 11), 0.5),), bits), np.random.default_rng(seed)
    parents = [genome.random(rng, 1), genome.random(rng, 1)]
    children = genome.cross(*parents, rng)
    before, after = genome.decode(parents)["w"], genome.decode(children)["w"]
    assert torch.equal(before.sort(0).values, after.sort(0).values)
    assert children[0] not in parents
    assert genome.decode([mutate(children[0], rate, rng)])["w"].abs().max() <= 0.5


@pytest.mark.parametrize("rate", [0, 0.01, 1])
def test_mutation_flips_bits_at_its_rate(rate):
    mutant = mutate(bytes(100_000), rate, np.random.default_rng(0))
    assert bits_of(mutant).mean() == pytest.approx(rate, rel=0.05)


def test_diversity_is_the_share_of_differing_bits():
    assert diversity([b"\x00\x00", b"\x0f\x00"]) == 0.25
    assert diversity([b"ab"] * 3) == 0


def evolved(seed, loss, generations=25):
    genome = Genome((Segment("w", (20,), 1.0),), 8)
    default = genome.encode({"w": torch.zeros(20)})
    population = Population(genome, default, EvolveSettings(mutation=0.01), seed)
    best = []
    for _ in range(generations):
        chromosomes = [member.chromosome for member in population.members]
        losses = dict(zip(chromosomes, map(loss, genome.decode(chromosomes)["w"]), strict=True))
        best.append(min(value for value in losses.values() if value is not None))
        population.advance(losses)
    return best


def distance(weights):
    return float((weights - 0.6).square().mean())


def test_evolution_improves_and_one_seed_gives_one_history():
    best = evolved(0, distance)
    assert best[-1] < best[0] / 5
    assert best == evolved(0, distance) != evolved(1, distance)


def test_failures_never_unseat_the_best():
    best = evolved(0, lambda weights: None if weights[0] > 0.2 else distance(weights))
    assert best == sorted(best, reverse=True)
