import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load
from team_worker import CASES, train_briefly

from insulab.models.catalog import make_task
from insulab.models.final import train_and_test
from insulab.models.hardware import Hardware
from insulab.models.loop import Diverged, Trainer, initial_model
from insulab.models.optimiser import learning_rate
from insulab.models.settings import TrainSettings


def test_the_papers_learning_rate_rule():
    settings = TrainSettings(lr=1, lr_schedule="paper", epochs=50)
    rates = [learning_rate(settings, done) for done in (0, 19.9, 20.1, 21.9, 22.1)]
    assert rates == pytest.approx([1, 1, 0.9, 0.9, 0.81])


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_resuming_from_a_checkpoint_gives_the_very_same_model(tiny_recipe, tiny_data, optimizer):
    recipe = tiny_recipe.varied({"train.optimizer": optimizer})
    first, last, whole = train_and_test(recipe, tiny_data, {}, None)
    again, resumed = train_and_test(recipe, tiny_data, {}, first.data)
    expected, found = load(last.data), load(again.data)
    assert all(torch.equal(t, found[name]) for name, t in expected.items() if "json" not in name)
    assert resumed.weights == whole.weights
    assert resumed.conclusion.test == whole.conclusion.test


def test_a_loss_that_is_not_finite_ends_the_training(tiny_recipe, tiny_data):
    task = make_task(tiny_recipe.model, tiny_data)
    model = initial_model(task, 0, {"heads.fusion.bias": torch.full((3,), torch.nan)})
    with pytest.raises(Diverged, match="nan in epoch 1"):
        Trainer(task, model, tiny_recipe.train, 0).run_epoch()


def test_accumulating_in_passes_makes_the_same_update(tiny_recipe, tiny_data):
    whole, parts = (
        train_briefly(tiny_recipe.varied({"train.accumulate": passes}), tiny_data)
        for passes in (1, 3)
    )
    torch.testing.assert_close(parts["weights"], whole["weights"], rtol=1e-3, atol=1e-5)


def run_workers(study, folder, backend, size, variables):
    script = Path(__file__).parents[1] / "team_worker.py"
    command = [sys.executable, script, study, folder, backend, str(size)]
    environment = os.environ | variables
    workers = [subprocess.Popen([*command, str(rank)], env=environment) for rank in range(size)]
    try:
        assert [worker.wait(300) for worker in workers] == [0] * size
    finally:
        for worker in workers:
            worker.kill()


@pytest.fixture(scope="module")
def teams(tiny_study, tmp_path_factory):
    """What each worker came to, by case, size of the team and rank."""
    folder = tmp_path_factory.mktemp("teams")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    variables = {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""}
    run_workers(tiny_study, folder, "gloo", 3, variables)
    return lambda case, size: [torch.load(folder / f"{case}-{size}-{r}") for r in range(size)]


@pytest.mark.parametrize(("case", "size"), [*((case, 2) for case in CASES), ("bags", 3)])
def test_a_team_stays_equal_after_every_update_and_scores_each_item_once(teams, case, size):
    [alone], team = teams(case, 1), teams(case, size)
    assert len(set(alone["updates"])) == 3 * (4 if case == "progressive" else 1)
    for worker in team:
        assert worker["updates"] == team[0]["updates"]
        assert worker["scored"] == alone["scored"]
        torch.testing.assert_close(worker["weights"], team[0]["weights"], rtol=0, atol=0)


@pytest.mark.parametrize(("case", "size"), [("joint", 2), ("progressive", 2), ("bags", 3)])
def test_a_team_trains_a_classifier_as_one_worker_does(teams, case, size):
    [alone], [first, *_] = teams(case, 1), teams(case, size)
    torch.testing.assert_close(first["weights"], alone["weights"], rtol=1e-3, atol=1e-5)
    assert alone["moved"] > 1e-3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_mixed_precision_trains_on_a_gpu(tiny_recipe, tiny_data):
    assert Hardware.detect().dtype != torch.float32
    *_, trained = train_and_test(tiny_recipe.varied({"train.epochs": 4}), tiny_data, {}, None)
    assert trained.history[-1].loss < trained.history[0].loss


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_with_synchronised_batch_norm_train_as_one(tiny_study, tmp_path):
    run_workers(tiny_study, tmp_path, "nccl", 2, {"NCCL_SOCKET_IFNAME": "lo"})
    alone, first, second = (torch.load(tmp_path / f"joint-{who}") for who in ("1-0", "2-0", "2-1"))
    assert first["updates"] == second["updates"]
    torch.testing.assert_close(first["weights"], alone["weights"], rtol=1e-2, atol=1e-3)


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's GPU")
def test_trains_on_apples_gpu(tiny_recipe, tiny_data):
    assert Hardware.detect(mps=True).device.type == "mps"
    recipe = tiny_recipe.varied({"train.epochs": 4})
    *_, trained = train_and_test(recipe, tiny_data, {}, None, mps=True)
    assert trained.history[-1].loss < trained.history[0].loss
