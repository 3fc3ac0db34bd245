import io
import json

import numpy as np
import pytest
from PIL import Image

from insulab.datasets.settings import DataSettings
from insulab.datasets.survey import survey


def _picture(seed=0, size=(160, 120)):
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def _fill(root, files):
    for name, content in files.items():
        if isinstance(content, int):
            content = _picture(content)
        if isinstance(content, Image.Image):
            buffer = io.BytesIO()
            content.save(buffer, Image.registered_extensions()["." + name.lower().split(".")[-1]])
            content = buffer.getvalue()
        if isinstance(content, dict):
            content = json.dumps(content)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(root)


@pytest.fixture(scope="session")
def picture():
    """picture(seed, size): a smooth random picture that is like no other seed's."""
    return _picture


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    """data_folder({name: content}): a new folder. Content is a seed, an image, JSON or text."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INSULAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield lambda files: _fill(tmp_path_factory.mktemp("data"), files)


@pytest.fixture(scope="session")
def surveyed(data_folder):
    """surveyed(files, **settings): the survey of a new folder."""
    return lambda files, **settings: survey(DataSettings(path=data_folder(files), **settings))
