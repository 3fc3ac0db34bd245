import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load, load_file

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


WORKER = """
import sys, torch
from safetensors.torch import save_file
from insulab.datasets.loading import load_dataset
from insulab.models.catalog import make_task
from insulab.models.folding import fold_batch_norms
from insulab.models.loop import Trainer, initial_model
from insulab.study import load_study

study, folder, rank = load_study(sys.argv[1]), sys.argv[2], int(sys.argv[3])
settings = study.recipe.varied({"model.schedule": "progressive"}).model
task = make_task(settings, load_dataset(study.data, 0))
task.size = lambda split: 11  # two batches of five, and one that leaves a worker with nothing
changes = {"train.batch_size": 5, "train.optimizer": "sgd", "train.precision": "float32"}

def train(name):
    model = initial_model(task, 0)
    fold_batch_norms(model)  # batch statistics would differ with the share of the batch
    trainer = Trainer(task, model, study.recipe.varied(changes).train, 0)
    trainer.run_epoch()
    state = {name: t.contiguous() for name, t in model.state_dict().items()}
    save_file(state | {"scored": torch.tensor(len(trainer.predict("val")))}, f"{folder}/{name}")

if rank == 0:
    train("alone")
torch.distributed.init_process_group("gloo", f"file://{folder}/meet", world_size=2, rank=rank)
train(rank)
"""


def test_two_workers_train_as_one_does_under_algorithm_1(
    tiny_study, tiny_recipe, tiny_data, tmp_path
):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    variables = {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", WORKER, tiny_study, tmp_path]
    workers = [subprocess.Popen([*command, rank], env=os.environ | variables) for rank in "01"]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    alone, first, second = (load_file(tmp_path / name) for name in ("alone", "0", "1"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, alone, rtol=1e-3, atol=1e-5)
    start = initial_model(make_task(tiny_recipe.model, tiny_data), 0).heads.fusion.weight
    assert (alone["heads.fusion.weight"] - start).abs().max() > 1e-3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_mixed_precision_trains_on_a_gpu(tiny_recipe, tiny_data):
    assert Hardware.detect().dtype != torch.float32
    *_, trained = train_and_test(tiny_recipe.varied({"train.epochs": 4}), tiny_data, {}, None)
    assert trained.history[-1].loss < trained.history[0].loss
