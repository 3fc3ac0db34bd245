"""A study with data and results on S3, on nodes that come and go."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import ray
from cluster_fixtures import add_node

import insulab
from insulab.cluster.visibility import require_visible
from insulab.datasets.synthetic import write_scenes
from insulab.store.files import open_folder
from insulab.store.record import read_table
from insulab.store.tables import EVALUATIONS


@pytest.fixture(scope="module")
def joined(cluster, tmp_path_factory):
    """A head for the driver alone, and one node that stays."""
    add_node(cluster, 0)
    add_node(cluster, 1, cache=tmp_path_factory.mktemp("cache"))
    ray.init(address=cluster.address)
    return cluster


def until(condition, running):
    deadline = time.monotonic() + 400
    while not condition():
        assert not running.done(), running.result()
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_run_outlives_its_nodes_and_an_outage_of_s3(
    joined, s3_server, s3_bucket, tiny_study, tmp_path
):
    write_scenes(open_folder(f"{s3_bucket}/photos"), 60, 0)
    run = open_folder(f"{s3_bucket}/runs/tiny")
    overrides = [f"storage={s3_bucket}/runs", f"data.path={s3_bucket}/photos", "train.epochs=12"]
    overrides += [
        "sweep.trials=16",
        "sweep.pruning=none",
        "evolve.generations=20",
        "evolve.steps=60",
    ]

    doomed = add_node(joined, 1, cache=tmp_path / "first")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(insulab.run, tiny_study, overrides)
        until(lambda: len(read_table(run, EVALUATIONS)), running)
        joined.remove_node(doomed, allow_graceful=False)
        doomed = add_node(joined, 1, cache=tmp_path / "second")
        with s3_server.away():
            time.sleep(20)
        until(lambda: len(run.list("genomes/")) > 2, running)
        joined.remove_node(doomed, allow_graceful=False)
        until(lambda: run.list("checkpoints/"), running)
        actors = ray._private.state.actors().values()
        [worker] = (
            a for a in actors if (a["ActorClassName"], a["State"]) == ("RayTrainWorker", "ALIVE")
        )
        os.kill(worker["Pid"], signal.SIGKILL)
        result = running.result()

    assert result.state == "finished"
    assert sorted(result.rows("sweep")["number"]) == [*range(16)]
    assert (result.evaluations["status"] == "complete").all()
    assert result.evaluations["key"].is_unique
    assert list(result.epochs.loc[result.epochs["stage"] == "train", "epoch"]) == [*range(1, 13)]
    assert "A training worker was lost" in run.read("logs/insulab.log").decode()
    assert (
        insulab.load_model(f"{run}/model").evaluate(f"{s3_bucket}/photos")["confusion"]
        == result.test["confusion"]
    )
    secret = s3_server.secret.encode()
    assert not [entry.name for entry in run.list() if secret in run.read(entry.name)]


def test_a_node_that_cannot_see_the_data_is_named(joined, tiny_study, tiny_data, tmp_path):
    photos = shutil.copytree(tiny_study.parent / "photos", tmp_path / "photos")
    dataset = replace(tiny_data, root=str(photos))
    require_visible(dataset)
    shutil.rmtree(photos)
    with pytest.raises(insulab.InputError, match=r"node 127\.0\.0\.1 cannot see the data"):
        require_visible(dataset)
