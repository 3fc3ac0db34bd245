import numpy as np
import pytest
import torch

from insulab.errors import InputError
from insulab.models.settings import Recipe
from insulab.pipeline.plan import expected_epochs, in_words, plan
from insulab.search.advisor import Advisor
from insulab.search.settings import SweepSettings
from insulab.study import load_study


def epochs_under_asha(settings, rng):
    advisor, total = Advisor(settings, Recipe()), 0
    for number in range(settings.trials):
        advisor.ask(number)
        for epoch in range(1, settings.epochs + 1):
            total += 1
            if advisor.should_stop(number, epoch, rng.random()):
                break
    return total


@pytest.mark.parametrize("changes", [{}, {"grace_epochs": 3}, {"pruning": "none"}])
def test_expects_as_many_epochs_as_the_pruner_lets_through(changes):
    settings = SweepSettings(trials=20, epochs=8, sampler="random", **changes)
    found = [epochs_under_asha(settings, np.random.default_rng(seed)) for seed in range(10)]
    assert expected_epochs(settings) == pytest.approx(np.mean(found), rel=0.15)


def test_foresees_a_runs_storage_and_leaves_nothing(tiny_study, finished_run, tmp_path):
    overrides = [f"storage={tmp_path}", "verdict.seeds=2", "resources.workers=1"]
    planned = plan(load_study(tiny_study, overrides))
    weights = [*finished_run.glob("checkpoints/*"), finished_run / "model" / "model.safetensors"]
    stored = sum(file.stat().st_size for file in weights)
    assert planned["stages"]["train"]["storage"] == pytest.approx(stored, rel=0.2)
    assert list(planned["stages"]) == ["sweep", "verdict", "evolve", "train"]
    assert "4 trainings of 1 epoch" in in_words(planned)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_will_not_guess_a_gpus_pace(tiny_study):
    with pytest.raises(InputError, match="Plan it on a machine with one"):
        plan(load_study(tiny_study, ["resources.gpus=1"]))
