import errno
import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager

import pytest

from insulab.store.files import open_folder


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    root = tmp_path if request.param == "disk" else request.getfixturevalue("s3_bucket")
    return open_folder(f"{root}/runs/one")


@pytest.fixture
def python():
    """Starts a script in a process of its own, which ends with the test."""
    processes = []

    def start(script, *arguments):
        command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(subprocess.Popen(command, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)

    return wait


@pytest.fixture
def full_disk():
    """Inside `with full_disk():`, written data finds no room. Filling a real disk needs root."""

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    @contextmanager
    def full():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", no_space)
            yield

    return full
