"""A tiny study on synthetic photos, and a real run of it: the demo cut down, from the wheel."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest
import yaml

from insulab.datasets.loading import load_dataset
from insulab.datasets.synthetic import write_scenes
from insulab.store.files import open_folder
from insulab.study import load_study

TINY = {
    "data": {"synthetic": 60},
    "model": {"backbone": "test_resnet", "weights": "random", "size": 48},
    # What ASHA prunes depends on which worker reports first, and the verdict needs a finalist.
    "sweep": {"trials": 3, "epochs": 2, "pruning": "none"},
    "verdict": {"seeds": 0, "finalists": 1, "epochs": 1},  # only the watched run gives it seeds
    "evolve": {"population": 6, "generations": 2, "steps": 3, "longer": 2},
    "train": {"epochs": 2, "batch_size": 32, "lr": 0.003},
}

JUDGED = "verdict.seeds=2"

# Runs in every Python process of a watched run. It notes and refuses all but loopback traffic.
GUARD = """
import os, sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1", os.uname().nodename):
        with open(os.environ["REFUSED_TRAFFIC"], "a") as refused:
            print(host, sys.argv, file=refused)
        raise PermissionError(host)

sys.addaudithook(guard)
"""


class Command:
    """`insulab ...` in a process of its own."""

    def __init__(self, folder, *arguments, program=(sys.executable, "-m", "insulab"), **variables):
        scratch = Path(tempfile.mkdtemp(dir=folder))
        self._out, self._err = scratch / "stdout", scratch / "stderr"
        with self._out.open("w") as out, self._err.open("w") as err:
            command = [*program, *map(str, arguments)]
            environment = os.environ | variables
            self.process = psutil.Popen(
                command, cwd=folder, env=environment, stdout=out, stderr=err
            )

    out = property(lambda self: self._out.read_text())
    err = property(lambda self: self._err.read_text())

    def until(self, condition, seconds=400):
        """Wait, while the command runs, for something to become true."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.poll() is None or condition(), f"It ended first:\n{self.err}"
            assert time.monotonic() < deadline, f"It is stuck:\n{self.err}"
            time.sleep(0.1)

    def finish(self, status=0):
        self.until(lambda: self.process.poll() is not None)
        assert self.process.returncode == status, self.err
        assert "Traceback" not in self.err
        return self

    def end(self):
        if self.process.poll() is None:
            self.process.terminate()
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                self.process.wait(30)
            with suppress(psutil.NoSuchProcess):
                self.process.kill()


@pytest.fixture
def command(tmp_path):
    """Starts commands in the test's folder, and ends those that are left."""
    started = []

    def start(*arguments, **variables):
        started.append(Command(tmp_path, *arguments, **variables))
        return started[-1]

    yield start
    for one in started:
        one.end()


@pytest.fixture(scope="session")
def tiny_study(tmp_path_factory, private_machine):
    folder = tmp_path_factory.mktemp("study")
    write_scenes(open_folder(folder / "photos"), TINY["data"]["synthetic"], 0)  # as the demo does
    study = TINY | {"data": TINY["data"] | {"path": "photos"}}
    (folder / "tiny.yaml").write_text(yaml.safe_dump(study))
    return folder / "tiny.yaml"


@pytest.fixture(scope="session")
def tiny_recipe(tiny_study):
    return load_study(tiny_study).recipe


@pytest.fixture(scope="session")
def tiny_data(tiny_study):
    return load_dataset(load_study(tiny_study).data, 0)


@dataclass
class Watched:
    """A finished run, and what its processes were seen to do."""

    folder: Path
    home: Path
    refused: Path
    result: dict = field(default_factory=dict)
    err: str = ""
    addresses: set = field(default_factory=set)
    processes: set = field(default_factory=set)

    def look(self, driver):
        with suppress(psutil.Error):
            self.processes.update([driver, *driver.children(recursive=True)])
        pids = {process.pid for process in self.processes}
        for connection in psutil.net_connections():  # once: it costs as much for one process
            if connection.pid in pids:
                self.addresses.update(end.ip for end in (connection.laddr, connection.raddr) if end)
        time.sleep(0.5)


@pytest.fixture(scope="session")
def watched_run(installed, private_machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    for name in ("home", "guard"):
        (folder / name).mkdir()
    (folder / "guard" / "sitecustomize.py").write_text(GUARD)
    watched = Watched(folder / "runs" / "tiny", folder / "home", folder / "refused")
    variables = {"PYTHONPATH": "guard", "HOME": "home", "REFUSED_TRAFFIC": "refused"}
    variables = {name: str(folder / place) for name, place in variables.items()}
    arguments = [f"{part}.{key}={value}" for part in TINY for key, value in TINY[part].items()]
    arguments += ["name=tiny", "model.freeze=0", JUDGED]  # and now it is `tiny_study`
    arguments += ["resources.workers=2", "train.workers=2", "--json"]
    run = Command(folder, "run", "demo", *arguments, program=[installed / "insulab"], **variables)
    try:
        run.until(lambda: watched.look(run.process) or run.process.poll() is not None)
        run.finish()
    finally:
        run.end()
    watched.result, watched.err = json.loads(run.out), run.err
    return watched


@pytest.fixture(scope="session")
def finished_run(watched_run):
    """The folder of a real, finished run. Copy it to change it."""
    return watched_run.folder
