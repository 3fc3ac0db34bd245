"""A real Ray cluster of several nodes, on loopback."""

from contextlib import contextmanager
from pathlib import Path

import pytest
import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader
from ray.cluster_utils import Cluster

from insulab.cluster.private import private_environment


@contextmanager
def _nodes(home, variables):
    with pytest.MonkeyPatch.context() as patch:
        token = {"RAY_AUTH_TOKEN": "for-the-tests", "RAY_AUTH_MODE": "token"}
        # A dead node is noticed in seconds, not in half a minute.
        health = {"RAY_health_check_period_ms": "1000", "RAY_health_check_failure_threshold": "5"}
        for name, value in (private_environment(home) | token | health | variables).items():
            patch.setenv(name, value)
        patch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
        AuthenticationTokenLoader.instance().reset_cache()
        cluster = Cluster()
        try:
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()


def add_node(cluster, cpus, cache=None):
    """With `cache`, the node has a disk cache of its own."""
    with pytest.MonkeyPatch.context() as patch:
        if cache:
            patch.setenv("INSULAB_CACHE", str(Path(cache)))
        return cluster.add_node(
            num_cpus=cpus, include_dashboard=False, object_store_memory=200_000_000
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3_server):
    """An empty cluster whose nodes can use the S3 server. `add_node` gives it its head."""
    with _nodes(tmp_path_factory.mktemp("home"), s3_server.environment) as started:
        yield started
