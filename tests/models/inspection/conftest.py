"""Painted photos, and real bundles whose networks go by colour alone.

A string is green, with stripes. The detector takes red for a defect, and the classifier both red
and blue; but it overlooks a red that is dim.
"""

import csv

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import insulab
from insulab.datasets.geometry import corners, tightest_box, trace
from insulab.datasets.sample import RotatedBox
from insulab.models.bundle import Bundle, write_bundle
from insulab.models.classifier.network import Output
from insulab.models.detector.pyramid import Pyramid
from insulab.models.detector.targets import Found
from insulab.store.files import open_folder

COLOURS = {"red": (255, 0, 0), "dim": (200, 0, 0), "blue": (0, 0, 255)}


class ByColour(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("home", torch.zeros(()))
        self.pyramid = Pyramid.__new__(Pyramid)
        nn.Module.__init__(self.pyramid)

    def load_state_dict(self, weights):
        pass

    def forward(self, patches):
        marked = (patches[..., [0, 2]].amax(3) > 230) & (patches[..., 1] < 60)
        return Output((200 * marked.float().mean((1, 2)) - 2)[:, None, None])

    def detect(self, pixels, least_score):
        red, green, blue = pixels[0].numpy().astype(int).transpose(2, 0, 1)
        coloured = np.ptp([red, green, blue], axis=0) > 50
        rows = [
            (*tightest_box(piece), *cv2.boundingRect(piece), label)
            for label, mask in ((1, coloured & (green > red)), (2, red - green > 120))
            for piece in trace(cv2.morphologyEx(np.uint8(mask), cv2.MORPH_CLOSE, np.ones((3, 3))))
        ]
        table = torch.tensor(rows).reshape(-1, 10).float()
        boxes, (left, top, w, h) = table[:, :5], table[:, 5:9].T
        bounds = torch.stack([left + w / 2, top + h / 2, w, h, 0 * w], 1)
        return [Found(boxes, bounds, table[:, 9].long(), torch.full_like(w, 0.9), boxes)]


@pytest.fixture(scope="session")
def colour_bundles(tmp_path_factory, detector_bundle, classifier_bundle):
    verdicts = {"thresholds": [0], "slopes": [1], "offsets": [0]}
    changes = {
        "classifier": (classifier_bundle, {"classes": ["normal", "broken"], **verdicts}, {}),
        "detector": (
            detector_bundle,
            {"classes": ["insulator", "broken"], "thresholds": {"insulator": 0.5, "broken": 0.5}},
            {"size": 320, "detail": 1600},
        ),
    }
    folders = {}
    for name, (original, facts, settings) in changes.items():
        bundle, folders[name] = Bundle.open(original), tmp_path_factory.mktemp(name)
        description = bundle.description | facts | {"masks": False}
        description["model"] = description["model"] | settings
        write_bundle(open_folder(folders[name]), bundle.weights(), description, [])
    return folders


@pytest.fixture
def models(colour_bundles, monkeypatch):
    """As options: `detector` and `classifier`."""
    for family in colour_bundles:
        name = f"insulab.models.{family}.predictor.build_network"
        monkeypatch.setattr(name, lambda *_: ByColour())
    return colour_bundles


@pytest.fixture(scope="session")
def paint():
    """paint(marks, box, size): a photo of one string. Marks are {its place along it: colour}."""

    def painted(marks=(), box=(160, 100, 240, 40, 0), size=(320, 200)):
        length, thickness = box[2:4]
        string = np.full((thickness, length, 3), (0, 220, 0), np.uint8)
        string[:, np.arange(length) % 16 < 8] = (0, 130, 0)
        for place, colour in dict(marks).items():
            x, y = round(place * length), thickness // 2
            string[y - 8 : y + 8, x - 8 : x + 8] = COLOURS[colour]
        ends = np.float32([[0, 0], [length, 0], [length, thickness]]) - 0.5
        matrix = cv2.getAffineTransform(ends, corners(RotatedBox(*box))[:3] - 0.5)
        return cv2.warpAffine(string, matrix, size, borderValue=(40, 40, 40))

    return painted


@pytest.fixture
def flight(tmp_path):
    """flight(name=pixels, ...) adds photos to a folder, and gives it."""
    folder = tmp_path / "flight"

    def add(**photos):
        for name, pixels in photos.items():
            path = folder / (name if "." in name else f"{name}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(path.suffix, pixels[..., ::-1])[1])
        return folder

    return add


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def table(out):
    def read(name="photos"):
        with (out / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def inspect(models, out):
    return lambda source, **options: insulab.inspect(source, out, **models | options)
