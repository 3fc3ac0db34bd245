import os

import pytest
import ray
from cluster_fixtures import add_node
from ray.core.generated.autoscaler_pb2 import ClusterConfig

from insulab.cluster.capacity import Crew, await_room, search_crew, training_crew
from insulab.cluster.pool import Pool
from insulab.cluster.settings import Resources
from insulab.errors import InputError, InsulabError


@pytest.fixture(scope="module", autouse=True)
def joined(cluster):
    add_node(cluster, 4)
    ray.init(address=cluster.address)


@pytest.fixture
def autoscaler():
    """Tells the cluster what an autoscaler would: it may add two nodes with four GPUs each."""
    config, gcs = ClusterConfig(), ray._private.worker.global_worker.gcs_client
    config.node_group_configs.add(resources={"CPU": 4}, max_count=1)
    config.node_group_configs.add(resources={"CPU": 16, "GPU": 4}, max_count=2)
    gcs.report_cluster_config(config.SerializeToString())
    yield
    gcs.report_cluster_config(ClusterConfig().SerializeToString())


def test_the_cores_are_shared_out():
    assert search_crew(Resources()) == Crew(4, 1, 0)
    assert search_crew(Resources(workers=2)) == Crew(2, 2, 0)
    assert search_crew(Resources(), jobs=1) == Crew(1, 4, 0)
    assert training_crew(Resources(), None) == Crew(1, 4, 0)
    assert training_crew(Resources(), 3) == Crew(3, 1, 0)


@pytest.mark.parametrize(
    ("asked", "amounts"),
    [({"workers": 9}, "9 CPU and 0 GPU"), ({"cpus": 5}, "5 CPU"), ({"gpus": 1}, "1 GPU in all")],
)
def test_more_than_there_is_fails_with_both_amounts(asked, amounts):
    with pytest.raises(InputError, match=f"{amounts}.*at most 4 CPU and 0 GPU"):
        search_crew(Resources(**asked))


def test_what_an_autoscaler_can_add_counts(autoscaler):
    assert training_crew(Resources(), 8) == Crew(8, 4, 1)
    assert search_crew(Resources()) == Crew(4, 4, 1)
    assert search_crew(Resources(workers=16, gpus=0.5)) == Crew(16, 2, 0.5)
    with pytest.raises(InputError, match=r"9 GPU in all.*at most 36 CPU and 8 GPU"):
        training_crew(Resources(), 9)


def test_a_wait_is_visible_and_ends(cluster, capsys, monkeypatch):
    monkeypatch.setattr("insulab.cluster.capacity._REMIND_SECONDS", 0.3)
    with pytest.raises(InsulabError, match=r"No room for 5 x \(1 CPU, 0 GPU\) after 0.02 min"):
        await_room(Crew(5, 1, 0, patience=0.02))
    assert "Waiting for workers" in capsys.readouterr().err
    node = add_node(cluster, 1)
    await_room(Crew(5, 1, 0, patience=2))
    cluster.remove_node(node)


def test_a_pool_whose_only_nodes_are_gone_gives_up_in_time(cluster, monkeypatch):
    monkeypatch.setattr("insulab.cluster.pool._POLL_SECONDS", 0.2)
    node = add_node(cluster, 5)
    with Pool(Crew(1, 5, 0)) as pool:
        make = pool.share(lambda: abs)
        assert list(pool.run(make, [-1, -2])) == [(0, 1), (1, 2)]
        cluster.remove_node(node)
        monkeypatch.setattr(pool, "_crew", Crew(1, 5, 0, patience=0.02))
        with pytest.raises(InsulabError, match="No room for 1 x"):
            list(pool.run(make, [-3]))


def test_a_job_that_kills_every_worker_ends_with_a_message():
    with Pool(Crew(1, 1, 0)) as pool, pytest.raises(InsulabError, match="Workers keep dying"):
        list(pool.run(pool.share(lambda: os._exit), [1]))
