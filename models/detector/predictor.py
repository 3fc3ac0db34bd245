"""A trained detector, loaded from its bundle. It needs no Ray and no network."""

import time
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from os import PathLike
from typing import Any

import torch
from safetensors.torch import load
from timm.models.resnet import ResNet
from torch import Tensor, nn
from torchvision.ops import FeaturePyramidNetwork

from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import Classes, Dataset, Pixels
from insulab.datasets.settings import DataSettings
from insulab.datasets.tiles import resized
from insulab.models.bundle import Bundle
from insulab.models.detector.build import build_network
from insulab.models.detector.detecting import Detection, detect
from insulab.models.detector.matching import match
from insulab.models.detector.network import LEAST_SCORE
from insulab.models.detector.pyramid import Pyramid
from insulab.models.detector.scoring import Results
from insulab.models.detector.settings import DetectorSettings
from insulab.models.examination import Examination, examination, require_boxes
from insulab.models.folding import fold_batch_norms, keep_filters
from insulab.models.hardware import Hardware, true_float32
from insulab.models.inputs import PhotoLike, as_pixels
from insulab.models.runtime import Graph
from insulab.models.settings import Precision


class Detector:
    def __init__(self, bundle: Bundle, precision: Precision = "auto") -> None:
        self.bundle = bundle
        stored, weights = bundle.description, load(bundle.weights())
        self.classes: list[str] = stored["classes"]
        self.roles = _roles(stored)
        self.masks: bool = stored["masks"]
        self.thresholds: dict[str, float] = stored["thresholds"]
        self.settings = DetectorSettings(**stored["model"], weights="random")
        self.scale = DataSettings(**stored["data"]).scale
        self._hardware = Hardware.detect("float32" if bundle.exported else precision)
        anchors = weights.get("rpn.anchors", torch.empty(0, 5))
        network = build_network(self.settings, len(self.classes), anchors, self.masks)
        with bundle.loading():
            network.load_state_dict(weights)
        self.parameters = sum(parameter.numel() for parameter in network.parameters())
        for module in list(network.modules()):
            if isinstance(module, ResNet | FeaturePyramidNetwork):
                fold_batch_norms(module)
        [self._pyramid] = (name for name, m in network.named_modules() if isinstance(m, Pyramid))
        if bundle.exported:
            network.set_submodule(self._pyramid, _Exported(bundle.graph()))
        keep_filters(self._hardware.place(network).eval())
        self.network = network

    def predict(self, photo: PhotoLike) -> list[Detection]:
        """The objects whose scores pass their classes' thresholds, likeliest first."""
        least = max(LEAST_SCORE, min(self.thresholds.values()))
        with self._hardware.autocast():
            found = self.candidates(as_pixels(photo, self.scale), least)
        return [one for one in found if one.score >= self.thresholds[one.region.label]]

    def candidates(self, pixels: Pixels, least_score: float = LEAST_SCORE) -> list[Detection]:
        """Without the thresholds, and in float32 unless the caller has chosen otherwise."""
        size, at = (pixels.shape[1], pixels.shape[0]), partial(resized, pixels)
        with torch.inference_mode(), true_float32():
            return detect(self.network, self.settings, self.classes, size, at, least_score)

    def evaluate(self, data: str | PathLike[str]) -> dict[str, Any]:
        """Scores on the test split, or on all the data when it has none, less the photos seen.

        In float32, as when the run was scored, so that every machine gives the same figures.
        """
        return self.score(examination(data, self.bundle))

    def score(self, exam: Examination) -> dict[str, Any]:
        dataset, matches, seconds = exam.dataset, [], 0.0
        require_boxes(dataset, self.classes)
        for photo in dataset.photos:
            started = time.perf_counter()
            found = self.candidates(read_pixels(dataset, photo))
            seconds += time.perf_counter() - started
            matches.append(match(photo, found, self.classes))
        return {
            **Results(matches).scores(self.thresholds, self.masks),
            "parameters": self.parameters,
            "photos_per_second": len(matches) / seconds,
            **exam.facts(),
        }

    def dense(self) -> nn.Module:
        """What `export` traces: from pixels to the pyramid. The rest depends on what is found."""
        return _ChannelsLast(deepcopy(self.network.get_submodule(self._pyramid)))

    def dense_inputs(self, dataset: Dataset) -> Iterator[Tensor]:
        """What that part is given for these photos."""
        tiles: list[Tensor] = []
        pyramid = self.network.get_submodule(self._pyramid)
        with pyramid.register_forward_pre_hook(lambda _, given: tiles.append(given[0])):
            for photo in dataset.photos:
                self.candidates(read_pixels(dataset, photo), least_score=1)
                yield from tiles
                tiles.clear()


def _roles(stored: dict[str, Any]) -> Classes:
    """Where some strings are labelled as normal, the other classes of string are defects."""
    strings, normal = stored["strings"], stored["normal"]
    others = (
        c for c in stored["classes"] if c != normal and (c not in strings or normal in strings)
    )
    return Classes(tuple(strings), tuple(stored["data"]["defects"] or others), normal)


class _ChannelsLast(nn.Module):
    """ONNX knows no strides, and RoIAlign is fastest with the channels last in memory."""

    def __init__(self, pyramid: nn.Module) -> None:
        super().__init__()
        self.pyramid = pyramid

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(level.permute(0, 2, 3, 1) for level in self.pyramid(pixels))


class _Exported(Graph):
    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(level.permute(0, 3, 1, 2) for level in self.outputs(pixels))
