"""A trained classifier, loaded from its bundle. It needs no Ray and no network."""

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any

import numpy as np
import torch
from safetensors.torch import load
from timm.models.resnet import ResNet
from torch import nn

from insulab.datasets.patches import Strip, straighten
from insulab.datasets.sample import Dataset, Pixels, RotatedBox
from insulab.datasets.settings import DataSettings
from insulab.datasets.strings import cut_strings, lengthwise, whole_photo
from insulab.errors import InputError
from insulab.models.bundle import Bundle
from insulab.models.classifier.build import build_network
from insulab.models.classifier.evidence import evidence_of, weigh
from insulab.models.classifier.judging import Findings
from insulab.models.classifier.mgfnet import MGFNet
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.classifier.verdicts import Floats, Verdicts
from insulab.models.examination import examination, require_known
from insulab.models.folding import fold_batch_norms
from insulab.models.hardware import Hardware, true_float32
from insulab.models.inputs import PhotoLike, as_pixels
from insulab.models.settings import Precision

BoxLike = Sequence[float]  # cx, cy, w, h, degrees counter-clockwise

# 16-bit arithmetic moves a logit by about 0.1. Nearer a threshold than this, ask again in float32.
_TOO_CLOSE = 0.2


@dataclass(frozen=True)
class Verdict:
    label: str
    scores: dict[str, float]  # a probability for each class


class Classifier:
    def __init__(self, bundle: Bundle, precision: Precision = "auto") -> None:
        self.bundle = bundle
        stored = bundle.description
        self.classes: list[str] = stored["classes"]
        self.settings = ClassifierSettings(**stored["model"], weights="random")
        self.verdicts = Verdicts(**{field.name: stored[field.name] for field in fields(Verdicts)})
        self.scale = DataSettings(**stored["data"]).scale
        self._hardware = Hardware.detect(precision)
        network = build_network(self.settings, len(self.classes) - 1)
        network.load_state_dict(load(bundle.weights()))
        self.network = self._hardware.place(network).eval()
        self._prepared: dict[Hardware, nn.Module] = {}

    def predict(self, photo: PhotoLike, boxes: Sequence[BoxLike] | None = None) -> list[Verdict]:
        """A verdict on the string in each box. Without boxes, the whole photo is one string."""
        pixels = as_pixels(photo, self.scale)
        strings = [_string_box(pixels, box) for box in ([None] if boxes is None else boxes)]
        if not strings:
            return []
        strips = [(straighten(pixels, box, self.settings.size), box) for box in strings]
        evidence = self._evidence(strips, self._hardware)
        close = np.flatnonzero(np.abs(evidence - self.verdicts.thresholds).min(1) < _TOO_CLOSE)
        if len(close) and self._hardware.dtype != torch.float32:
            evidence[close] = self._evidence(
                [strips[i] for i in close], Hardware(self._hardware.device)
            )
        verdicts, chances = self.verdicts.decide(evidence), self.verdicts.probabilities(evidence)
        return [
            Verdict(self.classes[verdict], dict(zip(self.classes, scores.tolist(), strict=True)))
            for verdict, scores in zip(verdicts, chances, strict=True)
        ]

    def explain(
        self,
        photo: PhotoLike,
        box: BoxLike | None = None,
        defect: str | None = None,
        attention: bool = True,
    ) -> Pixels:
        """The straightened string under a Grad-CAM map of one defect; by default the likeliest."""
        from insulab.models.classifier.explain import (  # captum is slow to import
            heat_along,
            painted,
        )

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
        exam = examination(data, self.bundle)
        dataset = self.in_own_classes(exam.dataset)
        strings = [s for photo in dataset.photos for s in cut_strings(photo, dataset.classes)]
        if not strings:
            raise InputError(f"{data} has no string to score, in the photos that are new to it.")
        started = time.perf_counter()
        with torch.inference_mode(), true_float32():
            found = Findings(weigh(self.network, self.settings, dataset, strings), self.classes)
        per_second = len(strings) / (time.perf_counter() - started)
        return {
            **found.scores(self.verdicts.decide(found.evidence)),
            "parameters": sum(parameter.numel() for parameter in self.network.parameters()),
            "strings_per_second": per_second,
            **exam.facts(),
        }

    def _evidence(self, strips: Sequence[tuple[Strip, RotatedBox]], hardware: Hardware) -> Floats:
        if hardware not in self._prepared:
            self._prepared[hardware] = self._for_inference(hardware.dtype)
        with torch.inference_mode(), true_float32(), hardware.autocast():
            return np.stack(evidence_of(self._prepared[hardware], self.settings, strips))[:, -1]

    def _for_inference(self, dtype: torch.dtype) -> nn.Module:
        network = deepcopy(self.network)
        for module in list(network.modules()):
            if isinstance(module, MGFNet | ResNet):
                fold_batch_norms(module)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.to(dtype)  # once, and not by autocast in every call
        return network

    def in_own_classes(self, dataset: Dataset) -> Dataset:
        """The data, with its classes ordered as the model's are."""
        normal, *defects = self.classes
        require_known(dataset.classes.defects, self.classes, dataset)
        theirs = dataset.classes.normal
        photos = tuple(replace(p, label=normal) if p.label == theirs else p for p in dataset.photos)
        classes = replace(dataset.classes, defects=tuple(defects), normal=normal)
        return replace(dataset, photos=photos, classes=classes)


def _string_box(pixels: Pixels, box: BoxLike | None) -> RotatedBox:
    height, width, _ = pixels.shape
    if box is None:
        return whole_photo(width, height)
    if len(box) != 5 or not np.isfinite(box).all():
        raise InputError(f"A box is five numbers (cx, cy, w, h, degrees), and this is {box}.")
    rotated = RotatedBox(*map(float, box))
    inside = 0 <= rotated.cx <= width and 0 <= rotated.cy <= height
    if not inside or not all(0 < side <= 2 * (width + height) for side in (rotated.w, rotated.h)):
        raise InputError(f"{rotated} is empty, or does not lie in the {width}x{height} photo.")
    return lengthwise(rotated)
