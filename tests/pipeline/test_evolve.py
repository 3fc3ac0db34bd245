"""Using a finished run's chromosomes again."""

import pytest
import torch

import insulab
from insulab.search import individual
from insulab.search.ga.layout import Layout
from insulab.search.ga.settings import EvolveSettings
from insulab.search.ga.subject import Subject


def test_any_recorded_chromosome_can_start_another_run(finished_run, tiny_recipe, tiny_data):
    keys = insulab.open_run(finished_run).rows("evolve")["key"]
    start = f"{finished_run}#{keys.iloc[-1]}"
    layout = Layout(Subject.of(tiny_recipe, tiny_data), EvolveSettings(start_from=start))
    [given] = [chromosome for chromosome, role in layout.starts.items() if role == "given"]
    torch.testing.assert_close(layout.genome.genes(given).state, individual(start).state)


def test_a_run_alone_names_its_winner_and_a_wrong_key_is_refused(finished_run):
    key = insulab.open_run(finished_run).winner["evolve"]["key"]
    named = individual(f"{finished_run}#{key}")
    torch.testing.assert_close(individual(finished_run).state, named.state)
    with pytest.raises(insulab.InputError, match="has no chromosome abc"):
        individual(f"{finished_run}#abc")
