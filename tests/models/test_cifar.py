import numpy as np
import pytest
from PIL import Image

from insulab.datasets.loading import load_dataset
from insulab.errors import InputError
from insulab.models.catalog import make_task
from insulab.models.final import train_and_test
from insulab.study import load_study


def test_the_preset_learns_class_folders_of_tiny_pictures(tmp_path):
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (tmp_path / name).mkdir()
        for number in range(20):
            noise = rng.integers(0, 128, (32, 32, 3), np.uint8)
            noise[..., channel] += 100
            Image.fromarray(noise).save(tmp_path / name / f"{number}.png")
    study = load_study("cifar10", {"data.path": tmp_path, "model.width": 4, "train.batch_size": 8})
    *_, trained = train_and_test(study.recipe, load_dataset(study.data, 0), {}, None)
    assert trained.conclusion.test["accuracy"] == 1


def test_other_photos_are_refused(tiny_data):
    with pytest.raises(InputError, match="not a 32 x 32 picture"):
        make_task(load_study("cifar10", ["data.path=photos"]).model, tiny_data)
