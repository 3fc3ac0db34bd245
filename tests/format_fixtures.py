"""Photos, runs and bundles of format 1, as formats/make.py wrote them."""

import shutil
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def unpacked_format_1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).with_name("formats") / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def format_1(unpacked_format_1, tmp_path, monkeypatch):
    """The working directory is a copy: `photos`, `runs/classifier` and `runs/detector`."""
    monkeypatch.chdir(shutil.copytree(unpacked_format_1, tmp_path / "format-1"))
    return Path.cwd()
