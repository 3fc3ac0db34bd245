import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from insulab.search.ga.genome import Genome, Segment, diversity
from insulab.search.ga.population import Population
from insulab.search.ga.settings import EvolveSettings

seeds, widths = st.integers(0, 2**32 - 1), st.sampled_from([8, 16])
matings = st.sampled_from(["uniform", "two-point"])


def mixed(bits):
    """Every kind of segment, at widths that differ."""
    segments = (
        Segment("conv", (3, 2, 3, 3), -0.5, 0.5, bits),
        Segment("bias", (3,), -0.1, 0.1, 24 - bits),
        Segment("anchors", (4, 2), 3, 1024, bits, log=True, role="anchors"),
        Segment("anchors", (4, 1), -90, 90, bits, role="anchors"),
        Segment("train.lr", (1,), 1e-4, 0.1, 8, log=True, role="setting"),
    )
    return Genome(segments, centres={"bias": torch.tensor([5.0, 6, 7])})


@given(seeds, widths)
def test_a_decoded_chromosome_encodes_to_itself(seed, bits):
    genome = mixed(bits)
    chromosome = genome.random(np.random.default_rng(seed))
    values = {name: own[0] for name, own in genome.decode([chromosome]).items()}
    assert 8 * len(chromosome) == genome.bits
    assert genome.encode(values) == chromosome


@given(seeds, widths)
def test_weights_come_back_within_half_a_step(seed, bits):
    weights = torch.rand(50, generator=torch.Generator().manual_seed(seed)) * 4 - 2
    genome = Genome((Segment("w", (50,), -2, 2, bits),))
    decoded = genome.decode([genome.encode({"w": weights})])["w"][0]
    assert (decoded - weights).abs().max() <= 1.01 * 2 / (2**bits - 1)


def test_neighbouring_values_differ_in_one_bit():
    genome = Genome((Segment("w", (256,), -1, 1),))
    codes = np.frombuffer(genome.encode({"w": torch.linspace(-1, 1, 256)}), np.uint8)
    assert (np.bitwise_count(codes[1:] ^ codes[:-1]) == 1).all()


@given(seeds, widths, matings, st.floats(0, 1))
def test_children_share_out_their_parents_genes_and_stay_in_range(seed, bits, mating, rate):
    genome, rng = mixed(bits), np.random.default_rng(seed)
    parents = [genome.random(rng), genome.random(rng)]
    children = genome.cross(*parents, rng, mating)
    before, after = genome.decode(parents), genome.decode(children)
    assert all(torch.equal(before[n].sort(0).values, after[n].sort(0).values) for n in before)

    genes = genome.genes(genome.mutate(children[0], rate, rng))
    sides, angles = genes.state["anchors"].split([2, 1], 1)
    assert genes.state["conv"].abs().max() <= 0.5
    assert (genes.state["bias"] - genome.centres["bias"]).abs().max() <= 0.10001
    assert 3 <= sides.min() <= sides.max() <= 1024
    assert angles.abs().max() <= 90
    assert 1e-4 <= genes.settings["train.lr"] <= 0.1


@pytest.mark.parametrize("rate", [0, 0.01, 1])
def test_mutation_flips_bits_at_its_rate(rate):
    genome = Genome((Segment("w", (100_000,), -1, 1),))
    mutant = genome.mutate(bytes(100_000), rate, np.random.default_rng(0))
    assert np.unpackbits(np.frombuffer(mutant, np.uint8)).mean() == pytest.approx(rate, rel=0.05)


def test_diversity_is_the_share_of_differing_bits():
    assert diversity([b"\x00\x00", b"\x0f\x00"]) == 0.25
    assert diversity([b"ab"] * 3) == 0


def evolved(seed, loss, **settings):
    genome, rng = Genome((Segment("w", (20,), -1, 1),)), np.random.default_rng(seed)
    first = [genome.random(rng) for _ in range(32)]
    population = Population(genome, first, EvolveSettings(mutation=0.01, **settings), rng)
    best = []
    for _ in range(25):
        members = population.members
        weights = genome.decode([member.chromosome for member in members])["w"]
        losses = {member.digest: loss(own) for member, own in zip(members, weights, strict=True)}
        best.append(min(value for value in losses.values() if value is not None))
        population.advance(losses, {})
    return best


def distance(weights):
    return float((weights - 0.6).square().mean())


@pytest.mark.parametrize("settings", [{}, {"selection": "best", "mating": "two-point"}])
def test_evolution_improves_and_one_seed_gives_one_history(settings):
    best = evolved(0, distance, **settings)
    assert best[-1] < best[0] / 5
    assert best == evolved(0, distance, **settings) != evolved(1, distance, **settings)


def test_failures_never_unseat_the_best():
    best = evolved(0, lambda weights: None if weights[0] > 0.2 else distance(weights))
    assert best == sorted(best, reverse=True)
