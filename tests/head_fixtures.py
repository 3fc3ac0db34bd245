"""A real Ray head on loopback, with token authentication, for the tests of jobs."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import requests
from install_fixtures import python_without_insulab

from insulab.cluster.private import private_environment


def _free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


class Head:
    token = "planted-dummy-token-5d1e8b"

    def __init__(self, folder, settings):
        self.folder = folder
        self.python = python_without_insulab(folder / "venv")
        (folder / "home").mkdir()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AWS_", "RAY_", "PYTHONPATH"))
        }
        self.environment = {
            **inherited,
            **private_environment(folder / "home"),
            **settings,
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}",
            "INSULAB_CACHE": str(folder / "cache"),
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",  # do not wait for a failed test's job
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
        }

    def start(self):
        port, dashboard, agent, client = _free_ports(4)
        self.address = f"http://127.0.0.1:{dashboard}"
        command = [self.python, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        command += [f"--port={port}", f"--dashboard-port={dashboard}", "--num-cpus=2"]
        command += [f"--dashboard-agent-listen-port={agent}", f"--ray-client-server-port={client}"]
        command += ["--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1"]
        command += [f"--temp-dir={self.folder}/ray", "--object-store-memory=200000000"]
        command += ["--disable-usage-stats"]
        with (self.folder / "head.log").open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(requests.ConnectionError):
                if self.get("/api/jobs/").ok:
                    return
            time.sleep(0.2)
        pytest.fail(f"The Ray head did not start:\n{(self.folder / 'head.log').read_text()}")

    def get(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.get(self.address + path, headers=headers, timeout=60)

    def stop(self):
        self._process.terminate()  # with --block, this ends all of its processes
        self._process.wait(60)


@pytest.fixture(scope="module")
def ray_head(s3_server):
    """A head that has insulab's dependencies but not insulab, and can use the S3 server."""
    # Not pytest's folder: the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        head = Head(Path(folder), s3_server.environment)
        try:
            head.start()
            yield head
        finally:
            head.stop()
