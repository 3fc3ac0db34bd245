"""A trained classifier, loaded from its bundle. It needs no Ray and no network."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike, fspath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load

from insulab.datasets.loading import read_dataset
from insulab.datasets.patches import straighten
from insulab.datasets.sample import Pixels, RotatedBox
from insulab.datasets.settings import DataSettings
from insulab.datasets.strings import cut_strings, lengthwise, whole_photo
from insulab.errors import InputError
from insulab.models.bundle import Bundle
from insulab.models.classifier.evidence import evidence_of, weigh
from insulab.models.classifier.judging import Findings
from insulab.models.classifier.mgfnet import build_mgfnet
from insulab.models.classifier.settings import MGFNetSettings
from insulab.models.classifier.verdicts import Verdicts
from insulab.models.hardware import Hardware


@dataclass(frozen=True)
class Verdict:
    label: str
    scores: dict[str, float]  # a probability for each class


class Classifier:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        stored = bundle.description
        self.classes: list[str] = stored["classes"]
        self.settings = MGFNetSettings(**{**stored["model"], "weights": "random"})
        self._data = DataSettings(**stored["data"])
        self._verdicts = Verdicts(**{field.name: stored[field.name] for field in fields(Verdicts)})
        network = build_mgfnet(self.settings, len(self.classes) - 1)
        network.load_state_dict(load(bundle.weights()))
        self.network = Hardware.detect().place(network).eval()

    def predict(
        self, photo: Pixels, boxes: Sequence[Sequence[float]] | None = None
    ) -> list[Verdict]:
        """A verdict for each box (cx, cy, w, h, degrees) of an RGB photo, or for all of it."""
        photo = np.asarray(photo)
        if photo.ndim != 3 or photo.shape[2] != 3 or photo.dtype != np.uint8:
            raise InputError(
                f"A photo must be uint8 RGB, shaped (height, width, 3), "
                f"and this one is {photo.dtype}, shaped {photo.shape}."
            )
        height, width, _ = photo.shape
        strings = [whole_photo(width, height)] if boxes is None else []
        for box in (RotatedBox(*map(float, box)) for box in (() if boxes is None else boxes)):
            if not (0 <= box.cx <= width and 0 <= box.cy <= height and min(box.w, box.h) > 0):
                raise InputError(f"{box} is empty, or lies outside the {width}x{height} photo.")
            strings.append(lengthwise(box))
        if not strings:
            return []
        strips = ((straighten(photo, box, self.settings.size), box) for box in strings)
        with torch.inference_mode():
            evidence = np.stack(evidence_of(self.network, self.settings, strips))[:, -1]
        verdicts, chances = self._verdicts.decide(evidence), self._verdicts.probabilities(evidence)
        return [
            Verdict(self.classes[verdict], dict(zip(self.classes, scores.tolist(), strict=True)))
            for verdict, scores in zip(verdicts, chances, strict=True)
        ]

    def evaluate(self, data: str | PathLike[str]) -> dict[str, Any]:
        """Scores on the test split, or on all the data when it has none, less the photos seen."""
        dataset = read_dataset(self._data.model_copy(update={"path": fspath(data)}))
        if unknown := [name for name in dataset.classes.defects if name not in self.classes]:
            raise InputError(
                f"{data} has the class {unknown[0]}, and the model knows only "
                f"{', '.join(self.classes)}. Rename it with `insulab data convert`."
            )
        known = replace(dataset.classes, defects=tuple(self.classes[1:]))
        photos = dataset.only(["test"]).photos or dataset.photos
        seen = self.bundle.has_seen(photos)
        unseen = [photo for photo in photos if photo.name not in seen]
        strings = [
            replace(string, label=self.classes[0]) if string.label == known.normal else string
            for photo in unseen
            for string in cut_strings(photo, known)
        ]
        if not strings:
            raise InputError(
                f"{data} has no string to score: the model was trained or tuned on {len(seen):,} "
                f"of the {len(photos):,} photos. Give it new ones."
            )
        with torch.inference_mode():
            findings = weigh(self.network, self.settings, dataset, strings)
        return {
            **Findings(findings, self.classes).scores(self._verdicts),
            "photos": len(unseen),
            "left_out": len(seen),
            "synthetic": dataset.synthetic,
            "notes": list(dataset.notes),
        }
