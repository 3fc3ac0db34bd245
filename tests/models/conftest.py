"""Bundles of tiny, untrained networks, made without Ray."""

from dataclasses import asdict

import pytest
import torch
from safetensors.torch import save

from insulab.datasets.loading import load_dataset
from insulab.datasets.settings import DataSettings
from insulab.datasets.synthetic import write_scenes
from insulab.models.bundle import write_bundle
from insulab.models.catalog import make_task
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.classifier.verdicts import Verdicts
from insulab.models.detector.settings import DetectorSettings
from insulab.store.files import open_folder

UNTRAINED = {"backbone": "test_resnet", "weights": "random"}


@pytest.fixture(scope="session")
def scenes(tmp_path_factory, private_machine):
    """A small synthetic data set, with splits that its folder does not state."""
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(open_folder(folder), 16, 1)
    return load_dataset(DataSettings(path=str(folder)), 0)


def _bundle(folder, scenes, settings, **description):
    torch.manual_seed(0)
    network = make_task(settings, scenes).build()
    for name, tensor in network.state_dict().items():
        if "bn" in name and name.endswith("weight"):
            tensor.uniform_(0.5, 1)  # else each block starts switched off
    weights = save({name: tensor.contiguous() for name, tensor in network.state_dict().items()})
    description |= {
        "model": settings.model_dump(mode="json", exclude={"weights"}),
        "data": DataSettings().model_dump(mode="json"),
    }
    write_bundle(open_folder(folder), weights, description, scenes.only(["train"]).photos)
    return folder


@pytest.fixture(scope="session")
def classifier_bundle(tmp_path_factory, scenes):
    defects = scenes.classes.defects
    return _bundle(
        tmp_path_factory.mktemp("classifier"),
        scenes,
        ClassifierSettings(**UNTRAINED, size=48),
        classes=["normal", *defects],
        **asdict(Verdicts.untuned(len(defects))),
    )


@pytest.fixture(scope="session")
def detector_bundle(tmp_path_factory, scenes):
    classes = [*scenes.classes.strings, *scenes.classes.defects]
    return _bundle(
        tmp_path_factory.mktemp("detector"),
        scenes,
        DetectorSettings(**UNTRAINED, size=64, detail=0, channels=16, proposals=4, anchors="usual"),
        classes=classes,
        strings=list(scenes.classes.strings),
        normal="normal",
        thresholds=dict.fromkeys(classes, 0.1),
        masks=True,
    )
