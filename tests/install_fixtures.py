"""insulab as others have it: from its wheel, not at all, or without Ray."""

import io
import multiprocessing
import shutil
import subprocess
import sys
import sysconfig
import venv
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("insulab", "cluster", "datasets", "models", "search")


def python_without_insulab(folder):
    """An environment with every library of this one. An editable insulab would hide mistakes."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "insulab" not in path.name:
            (packages / path.name).symlink_to(path)
    return folder / "bin" / "python"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The `bin` folder of an environment that has insulab from a wheel, whose source is gone."""
    folder = tmp_path_factory.mktemp("installed")
    source, python = folder / "source", python_without_insulab(folder / "venv")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([python, "-m", "pip", "wheel", *offline, source], cwd=folder, check=True)
    shutil.rmtree(source)
    [wheel] = folder.glob("*.whl")
    subprocess.run([python, "-m", "pip", "install", *offline, wheel], cwd=folder, check=True)
    return python.parent


def _command_without_ray(folder, arguments):
    sys.modules["ray"], sys.argv = None, ["insulab", *arguments]
    from insulab.cli import main

    with (
        chdir(folder),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return subprocess.CompletedProcess(arguments, ending.value.code, out.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def other_process(private_machine):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process


@pytest.fixture
def without_ray(other_process, tmp_path):
    """Runs `insulab ...` where Ray cannot be imported. One process does all, to load torch once."""
    return lambda *arguments: other_process.submit(
        _command_without_ray, tmp_path, [*map(str, arguments)]
    ).result()
