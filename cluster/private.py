"""A Ray of our own on this machine, which talks to nothing else."""

import os
import secrets
import site
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_HOMES = ("HOME", "USERPROFILE")
# Ray would wait for a worker on each core, and then end them all: they lack the job's variables.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


def private_environment(home: Path) -> dict[str, str]:
    """The variables that keep Ray's processes on loopback. `home` is a scratch folder for them."""
    # Even with usage reports off, Ray asks the clouds' metadata addresses where it is running,
    # unless this file is in its home. It has no place in the user's real one.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        **dict.fromkeys(_HOMES, str(home)),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled:",  # else it reports that reports are off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else 127.0.0.1 becomes the LAN address
        # At Ray's usual low priority, one starved thread stalls all of a worker's threads at each
        # operation, and a busy browser makes training many times slower.
        "RAY_worker_niceness": "0",
        "GLOO_SOCKET_IFNAME": _LOOPBACK,
        "NCCL_SOCKET_IFNAME": _LOOPBACK,
        # Python finds `pip install --user` packages through the home.
        "PYTHONUSERBASE": site.getuserbase(),
    }


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for the length of a block."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def private_ray() -> Iterator[None]:
    """Start Ray, and end it afterwards. This process keeps its environment, and workers get it."""
    import ray
    import torch
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Workers need the real home, for the AWS profile and the caches.
    real_home = dict.fromkeys(_HOMES, str(Path.home()))
    was_enabled = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable when it was first imported
    tokens = AuthenticationTokenLoader.instance()
    others, roots = set(psutil.Process().children()), set[psutil.Process]()
    with TemporaryDirectory(prefix="insulab-") as home:  # only we can read it
        token = Path(home, "token")
        token.write_text(secrets.token_hex(32))
        variables = private_environment(Path(home)) | _NO_SPARE_WORKERS
        variables["RAY_AUTH_TOKEN_PATH"] = str(token)
        try:
            with environment(variables):
                tokens.reset_cache()
                ray.init(
                    address="local",
                    num_gpus=torch.cuda.device_count(),  # Ray also counts ones torch cannot use
                    include_dashboard=False,
                    configure_logging=False,
                    runtime_env={"env_vars": real_home},
                )
            roots = set(psutil.Process().children()) - others
            yield
        finally:
            with _ending_descendants(roots):
                if node := ray._private.worker._global_node:
                    node.kill_monitor(check_alive=False)  # asked politely, it takes a second
                ray.shutdown()
            tokens.reset_cache()
            ray_constants.ENABLE_RAY_CLUSTER = was_enabled


@contextmanager
def _ending_descendants(roots: set[psutil.Process]) -> Iterator[None]:
    """Ray Train's controller can hang as it exits, and would outlive us with its memory."""
    descendants = []
    for root in roots:
        with suppress(psutil.NoSuchProcess):
            descendants += root.children(recursive=True)
    try:
        yield
    finally:
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
