"""`ga_gd` on plain modules, which also shows how failures are kept."""

import io
import os

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import TensorDataset

from insulab.cluster.session import ray_session
from insulab.errors import InputError, InsulabError
from insulab.search import ga_gd
from insulab.search.ga.alone import on_ray

POINTS = torch.randn(96, 2, generator=torch.Generator().manual_seed(0))
TRAIN, VAL = (TensorDataset(part, (part.prod(1) > 0).long()) for part in POINTS.split(64))
SMALL = {"population": 8, "generations": 4, "steps": 3, "longer": 2}


def evolved(*middle, loss=functional.cross_entropy, **settings):
    def build():
        return nn.Sequential(nn.Linear(2, 8), *(m(8) for m in middle), nn.Tanh(), nn.Linear(8, 2))

    return ga_gd(build, loss, TRAIN, VAL, **SMALL | settings)


@pytest.mark.parametrize("middle", [(), (nn.BatchNorm1d,)], ids=["batched", "one by one"])
def test_the_model_holds_the_winners_genes(middle):
    result = evolved(*middle, steps=0)
    inputs, targets = VAL.tensors
    assert result.loss < result.default_loss
    loss = functional.cross_entropy(result.model.eval()(inputs), targets)
    assert loss.item() == pytest.approx(result.loss, 1e-5)


def test_writing_back_carries_training_from_one_generation_to_the_next():
    settings = {"training": {"lr": 0.1}, "steps": 10, "finalists": 0, "crossover": 0, "mutation": 0}
    assert evolved(write_back=True, **settings).loss < evolved(**settings).loss - 0.05


@pytest.mark.parametrize("trouble", ["nan", "memory"])
def test_a_failure_is_stored_with_its_reason_and_never_wins(trouble):
    def loss(outputs, targets):
        if outputs.mean() < 0:
            return functional.cross_entropy(outputs, targets)
        if trouble == "memory":
            raise torch.OutOfMemoryError("no room")
        return outputs.sum() * torch.nan

    result = evolved(nn.BatchNorm1d, loss=loss, steps=0)
    failed = result.evaluations.query("status == 'failed'")
    assert set(failed["error"]) == {
        "a loss of nan" if trouble == "nan" else "OutOfMemoryError: no room"
    }
    assert result.loss == result.evaluations.query("role != 'random'")["value"].min()


def test_a_generation_that_fails_whole_stops_the_search():
    with pytest.raises(InsulabError, match="All of generation 0 failed, with a loss of nan"):
        evolved(loss=lambda outputs, targets: outputs.sum() * torch.nan)


def test_a_wrong_key_is_named():
    with pytest.raises(InputError, match="populaton"):
        evolved(populaton=8)


@pytest.fixture(scope="module")
def ray_running():
    with ray_session(None, io.StringIO()):
        yield


@pytest.mark.usefixtures("ray_running")
def test_two_ray_workers_give_what_this_process_gives():
    alone, two = (evolved(workers=n).evaluations.set_index("key").sort_index() for n in (0, 2))
    columns = ["stage", "number", "value"]
    assert two[columns].equals(alone[columns])
    assert set(two["worker"]).isdisjoint(alone["worker"])


@pytest.mark.usefixtures("ray_running")
def test_a_job_that_keeps_killing_its_worker_is_given_up_and_the_rest_go_on():
    with on_ray(1) as pool:
        crashing = pool.share(lambda: lambda job: job or os._exit(1))
        assert dict(pool.run(crashing, [1, 0, 2], survive=True)) == {0: 1, 1: None, 2: 2}
