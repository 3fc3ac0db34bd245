"""Whether the other nodes can read the data."""

from dataclasses import replace

import ray

from insulab.datasets.photos import read_bytes
from insulab.datasets.sample import Dataset
from insulab.errors import InputError, InsulabError

_SECONDS = 120


def require_visible(dataset: Dataset) -> None:
    """Have each other node read one photo. A node that dies or is slow meanwhile is let off."""
    sample = replace(dataset, photos=dataset.photos[:1])
    here = ray.get_runtime_context().get_node_id()
    attempt = ray.remote(num_cpus=0, max_retries=0)(_failure_to_read)
    asked = {
        attempt.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(sample): node
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here and node["Resources"].get("CPU")
    }
    for answer in ray.wait(list(asked), num_returns=len(asked), timeout=_SECONDS)[0]:
        try:
            failure = ray.get(answer)
        except ray.exceptions.RayError:
            continue
        if failure:
            raise InputError(
                f"The cluster's node {asked[answer]['NodeManagerAddress']} cannot see the data in "
                f"{dataset.root}. Put it on S3, or on a disk that every node mounts. {failure}"
            )


def _failure_to_read(dataset: Dataset) -> str | None:
    try:
        read_bytes(dataset, dataset.photos[0])
    except InsulabError as error:
        return str(error)
    return None
