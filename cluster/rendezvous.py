"""How the workers of a training find each other.

Ray Train's controller imports this too, and the workers wait for it. So torch, which takes seconds
to import, is imported only where it is used.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import ray
from ray.train.backend import Backend, BackendConfig

_TIMEOUT = timedelta(minutes=30)  # as Ray Train's


def backend_config(scratch: Path, workers: int, gpu: bool) -> BackendConfig:
    """Ray Train's own TCP store listens on every interface, so use it only where it is needed."""
    backend = "nccl" if gpu else "gloo"
    # A Ray on loopback has all its nodes on this machine, where they can meet in a file.
    if workers == 1 or ip_address(ray.util.get_node_ip_address()).is_loopback:
        return _FileConfig(backend, (scratch / "rendezvous").as_uri())

    from ray.train.torch import TorchConfig

    return TorchConfig(backend=backend)


@dataclass
class _FileConfig(BackendConfig):
    backend: str
    url: str

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend

    @property
    def train_func_context(self) -> Any:
        """Ray Train's own gives each worker its GPU."""
        if self.backend == "gloo":
            return nullcontext

        from ray.train.torch import TorchConfig

        return TorchConfig().train_func_context


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if (size := len(worker_group)) > 1:
            start = worker_group.execute_single_async
            ray.get([start(rank, _join, backend_config, rank, size) for rank in range(size)])


def _join(config: _FileConfig, rank: int, size: int) -> None:
    from torch import distributed

    distributed.init_process_group(config.backend, config.url, _TIMEOUT, size, rank)
