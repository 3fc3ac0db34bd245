"""A trained classifier, loaded from its bundle. It needs no Ray and no network."""

import time
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any

import numpy as np
import torch
from safetensors.torch import load
from timm.models.resnet import ResNet
from torch import Tensor, nn

from insulab.datasets.clipping import Span
from insulab.datasets.geometry import lies_in
from insulab.datasets.patches import Strip, cached_strip, cut_patch, straighten
from insulab.datasets.sample import Dataset, Pixels, RotatedBox
from insulab.datasets.settings import DataSettings
from insulab.datasets.strings import String, cut_strings, lengthwise, whole_photo
from insulab.errors import InputError
from insulab.models.bundle import Bundle
from insulab.models.classifier.build import build_network
from insulab.models.classifier.evidence import patch_logits, weigh
from insulab.models.classifier.examples import spans_of
from insulab.models.classifier.explain import heat_along, painted
from insulab.models.classifier.judging import Findings
from insulab.models.classifier.mgfnet import MGFNet
from insulab.models.classifier.network import Output
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.classifier.verdicts import Floats, Verdicts
from insulab.models.examination import Examination, examination, require_known
from insulab.models.folding import fold_batch_norms, keep_filters
from insulab.models.hardware import Hardware, true_float32
from insulab.models.inputs import PhotoLike, as_pixels
from insulab.models.runtime import Graph
from insulab.models.settings import Precision

BoxLike = Sequence[float]  # cx, cy, w, h, degrees counter-clockwise

# 16-bit arithmetic moves a logit by about 0.1. Nearer a threshold than this, ask again in float32.
_TOO_CLOSE = 0.2


@dataclass(frozen=True)
class Verdict:
    label: str
    scores: dict[str, float]  # a probability for each class
    span: Span | None = None  # the stretch of the string that shows the defect most


class Classifier:
    def __init__(self, bundle: Bundle, precision: Precision = "auto") -> None:
        self.bundle = bundle
        stored = bundle.description
        self.classes: list[str] = stored["classes"]
        self.settings = ClassifierSettings(**stored["model"], weights="random")
        self.verdicts = Verdicts(**{field.name: stored[field.name] for field in fields(Verdicts)})
        self.scale = DataSettings(**stored["data"]).scale
        self._hardware = Hardware.detect("float32" if bundle.exported else precision)
        network = build_network(self.settings, len(self.classes) - 1)
        with bundle.loading():
            network.load_state_dict(load(bundle.weights()))
        self.network = self._hardware.place(network).eval()
        self.parameters = sum(parameter.numel() for parameter in network.parameters())
        self._prepared: dict[Hardware, nn.Module] = {}
        self._exported = _Exported(bundle.graph()) if bundle.exported else None

    def predict(self, photo: PhotoLike, boxes: Sequence[BoxLike] | None = None) -> list[Verdict]:
        """A verdict on the string in each box. Without boxes, the whole photo is one string."""
        pixels = as_pixels(photo, self.scale)
        strings = [_string_box(pixels, box) for box in ([None] if boxes is None else boxes)]
        return self.judge([(straighten(pixels, box, self.settings.size), box) for box in strings])

    def judge(self, strips: Sequence[tuple[Strip, RotatedBox]]) -> list[Verdict]:
        """A verdict on each straightened string."""
        if not strips:
            return []
        logits = self._logits(strips, self._hardware)
        if self._hardware.dtype != torch.float32:
            for index, own in enumerate(logits):
                if np.abs(own.max(0) - self.verdicts.thresholds).min() < _TOO_CLOSE:
                    [logits[index]] = self._logits([strips[index]], Hardware(self._hardware.device))
        evidence = np.stack([own.max(0) for own in logits])
        verdicts, chances = self.verdicts.decide(evidence), self.verdicts.probabilities(evidence)
        return [
            Verdict(
                self.classes[verdict],
                dict(zip(self.classes, scores.tolist(), strict=True)),
                spans_of(box, self.settings)[own[:, verdict - 1].argmax()] if verdict else None,
            )
            for verdict, scores, own, (_, box) in zip(
                verdicts, chances, logits, strips, strict=True
            )
        ]

    def explain(
        self,
        photo: PhotoLike,
        box: BoxLike | None = None,
        defect: str | None = None,
        attention: bool = True,
    ) -> Pixels:
        """The straightened string under a Grad-CAM map of one defect; by default the likeliest."""
        if not isinstance(self.network, MGFNet):
            raise InputError(f"Grad-CAM is for MGFNet, and this model is {self.settings.kind}.")
        pixels, defects = as_pixels(photo, self.scale), self.classes[1:]
        string = _string_box(pixels, box)
        if defect is None:
            defect = max(defects, key=self.predict(pixels, [string])[0].scores.__getitem__)
        if defect not in defects:
            raise InputError(f"The model's defects are {', '.join(defects)}, not {defect}.")
        strip, column = straighten(pixels, string, self.settings.size), defects.index(defect)
        heat = heat_along(self.network, self.settings, strip, string, column, attention)
        return painted(strip, heat)

    def evaluate(self, data: str | PathLike[str]) -> dict[str, Any]:
        """Scores on the test split, or on all the data when it has none, less the photos seen.

        In float32, as when the run was scored, so that every machine gives the same figures.
        """
        return self.score(examination(data, self.bundle))

    def score(self, exam: Examination) -> dict[str, Any]:
        dataset = self.in_own_classes(exam.dataset)
        strings, network = _strings_of(dataset), self._ready(Hardware(self._hardware.device))
        started = time.perf_counter()
        with torch.inference_mode(), true_float32():
            found = Findings(weigh(network, self.settings, dataset, strings), self.classes)
        per_second = len(strings) / (time.perf_counter() - started)
        return {
            **found.scores(self.verdicts.decide(found.evidence)),
            "parameters": self.parameters,
            "strings_per_second": per_second,
            **exam.facts(),
        }

    def dense(self) -> nn.Module:
        """What `export` traces: the whole network, with its batch norms folded."""
        return _Logits(self._for_inference(torch.float32))

    def dense_inputs(self, dataset: Dataset) -> Iterator[Tensor]:
        """What that part is given for these photos."""
        size = self.settings.size
        for string in _strings_of(dataset):
            strip, spans = cached_strip(dataset, string, size), spans_of(string.box, self.settings)
            yield torch.from_numpy(np.stack([cut_patch(strip, span, size) for span in spans]))

    def _logits(
        self, strips: Sequence[tuple[Strip, RotatedBox]], hardware: Hardware
    ) -> list[Floats]:
        """For each string, the last head's: (patches, defects)."""
        network = self._ready(hardware)
        with torch.inference_mode(), true_float32(), hardware.autocast():
            logits = patch_logits(network, self.settings, strips)
        return [own[:, -1] for own in logits]

    def _ready(self, hardware: Hardware) -> nn.Module:
        if hardware not in self._prepared:
            self._prepared[hardware] = self._exported or self._for_inference(hardware.dtype)
        return self._prepared[hardware]

    def _for_inference(self, dtype: torch.dtype) -> nn.Module:
        network = deepcopy(self.network)
        for module in list(network.modules()):
            if isinstance(module, MGFNet | ResNet):
                fold_batch_norms(module)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.to(dtype)  # once, and not by autocast in every call
        keep_filters(network)
        return network

    def in_own_classes(self, dataset: Dataset) -> Dataset:
        """The data, with its classes ordered as the model's are."""
        normal, *defects = self.classes
        require_known(dataset.classes.defects, self.classes, dataset)
        theirs = dataset.classes.normal
        photos = tuple(replace(p, label=normal) if p.label == theirs else p for p in dataset.photos)
        classes = replace(dataset.classes, defects=tuple(defects), normal=normal)
        return replace(dataset, photos=photos, classes=classes)


class _Logits(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.network(pixels).logits,)


class _Exported(Graph):
    def forward(self, patches: Tensor) -> Output:
        return Output(self.outputs(patches)[0])


def _strings_of(dataset: Dataset) -> list[String]:
    strings = [s for photo in dataset.photos for s in cut_strings(photo, dataset.classes)]
    if not strings:
        raise InputError(f"{dataset.root} has no string, in the photos that can be used.")
    return strings


def _string_box(pixels: Pixels, box: BoxLike | None) -> RotatedBox:
    height, width, _ = pixels.shape
    if box is None:
        return whole_photo(width, height)
    if len(box) != 5 or not np.isfinite(box).all():
        raise InputError(f"A box is five numbers (cx, cy, w, h, degrees), and this is {box}.")
    rotated = RotatedBox(*map(float, box))
    if not lies_in(rotated, width, height):
        raise InputError(f"{rotated} is empty, or does not lie in the {width}x{height} photo.")
    return lengthwise(rotated)
