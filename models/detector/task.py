"""Finding strings and defects with ARG-Mask RCNN or a baseline, as a `Task`."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from insulab.datasets.sample import SPLITS, Dataset, Photo, Split
from insulab.datasets.tiles import cached_level
from insulab.errors import InputError
from insulab.models.detector.anchors import best_overlaps, kmeans_anchors, squared_up, usual_anchors
from insulab.models.detector.build import build_network, has_masks
from insulab.models.detector.detecting import detect
from insulab.models.detector.matching import Matches, match
from insulab.models.detector.mistakes import BACKGROUND, gallery, prediction_rows
from insulab.models.detector.network import Network
from insulab.models.detector.scoring import Results
from insulab.models.detector.settings import DetectorSettings
from insulab.models.detector.targets import Targets
from insulab.models.detector.views import (
    aim,
    pixels_in,
    regions_in,
    targets_of,
    view_shape,
    views_of,
)
from insulab.models.task import Batch, Census, Conclusion

_SHAPES = 1000
_MISSED = 4  # the charge for an object that no proposal covers: about an untrained model's loss


class DetectorTask:
    metric = "ap50"
    phases = ("joint",)

    def __init__(self, settings: DetectorSettings, dataset: Dataset) -> None:
        self.settings, self.dataset = settings, dataset
        self._photos = {split: dataset.only([split]).photos for split in SPLITS}
        self.classes = list(dict.fromkeys([*dataset.classes.strings, *dataset.classes.defects]))
        for split in ("train", "val"):
            if not self._count(split):
                raise InputError(
                    f"The {split} split of {dataset.root} has no box or outline, and a detector "
                    "learns from those. For photos with a class each, use mgfnet-laptop."
                )
        self._views = {
            split: [v for p in self._photos[split] for v in views_of(p, self.classes, settings)]
            for split in SPLITS[:2]
        }
        self._shape = view_shape(self._photos["train"], settings.size)
        outlined = any(r.outline for photo in self._photos["train"] for r in photo.regions)
        self._masks = has_masks(settings) and outlined
        self.anchors = "rpn.anchors" if settings.kind == "arg" else None

    def census(self) -> Census:
        items = {split: self._count(split) for split in SPLITS}
        if not items["test"]:
            raise InputError(f"The test split of {self.dataset.root} holds no object.")
        notes = [
            f"No training photo has a box of {name}, so it cannot be learnt."
            for name in self.classes
            if name not in items["train"]
        ]
        return Census(self.classes, items, notes, negative=BACKGROUND)

    def build(self) -> nn.Module:
        chosen = self.settings.anchors
        if isinstance(chosen, str):
            anchors = usual_anchors() if chosen == "usual" else self.fitted_anchors(15)
        else:
            anchors = torch.tensor(chosen)
        return build_network(self.settings, len(self.classes), anchors, self._masks)

    def size(self, split: Split) -> int:
        return len(self._views[split])

    def batch(self, split: Split, indices: Sequence[int], seed: Sequence[int] | None) -> Batch:
        """Pixels, how many rows each view has in each target, then the joined targets."""
        augment, pixels, targets = bool(seed) and self.settings.augment, [], []
        for index in indices:
            view, rng = self._views[split][index], np.random.default_rng([*(seed or ()), index])
            matrix = aim(view, self._shape, rng, augment)
            level = cached_level(self.dataset, view.photo, view.level)
            seen = pixels_in(level, view, matrix, self._shape, rng if augment else None)
            sigma = self.settings.denoise
            pixels.append(cv2.GaussianBlur(seen, (0, 0), sigma) if sigma else seen)
            regions = regions_in(view, matrix, self._shape)
            targets.append(targets_of(regions, self.classes, self.settings.rotation, rng))
        sizes = torch.tensor([[len(part) for part in own] for own in targets])
        joined = map(torch.cat, zip(*targets, strict=True))
        return torch.from_numpy(np.stack(pixels)), sizes, *joined

    def loss(self, model: nn.Module, batch: Batch, phase: str) -> Tensor:
        losses, weights = _losses(model, batch), self.settings
        total = weights.box_weight * losses["box"] + weights.class_weight * losses["class"]
        return total + weights.mask_weight * losses["mask"]

    def predict(self, model: nn.Module, split: Split, share: slice) -> list[list[Matches]]:
        return [self._judge(cast(Network, model), photo) for photo in self._photos[split][share]]

    def score(self, predictions: Sequence[list[Matches]]) -> dict[str, float]:
        results = Results(predictions)
        return results.flat(results.thresholds(), self._masks)

    def cross_score(self, predictions: Sequence[list[Matches]]) -> dict[str, float]:
        """Counts are at a score of one half, since thresholds fitted here would flatter them."""
        results, thresholds = Results(predictions), dict.fromkeys(self.classes, 0.5)
        scores = results.flat(thresholds, self._masks)
        for name, (low, high) in results.scores(thresholds, self._masks)["intervals"].items():
            scores |= {f"{name}_low": low, f"{name}_high": high}
        return scores

    def conclude(self, val: Sequence[list[Matches]], test: Sequence[list[Matches]]) -> Conclusion:
        tuning, testing = Results(val), Results(test)
        thresholds = tuning.thresholds()
        rows = prediction_rows(tuning, thresholds, "val")
        description: dict[str, Any] = {
            "classes": self.classes,
            "strings": list(self.dataset.classes.strings),
            "normal": self.dataset.classes.normal,
            "thresholds": thresholds,
            "masks": self._masks,
        }
        return Conclusion(
            description=description,
            test=testing.scores(thresholds, self._masks),
            predictions=rows + prediction_rows(testing, thresholds, "test"),
            gallery=gallery(rows, self.dataset),
        )

    def fitness(self, model: nn.Module, batch: Batch) -> Tensor:
        # Anchors set their own targets, so objectness is judged by the objects that it misses.
        losses = _losses(model, batch)
        finding = _MISSED * losses.get("missed", 0) - losses.get("objectness", 0)
        return losses["box"] + losses["class"] + losses["mask"] + finding

    def fitted_anchors(self, count: int) -> Tensor:
        return kmeans_anchors(self.labelled_boxes, count)

    def coverage(self, anchors: Tensor) -> float:
        shapes = anchors if self.settings.rotation else squared_up(anchors)
        return float(best_overlaps(shapes, self.labelled_boxes).mean())

    @cached_property
    def labelled_boxes(self) -> Tensor:
        """As training shows them."""
        rng, views = np.random.default_rng(0), self._views["train"]
        boxes: list[list[float]] = []
        for index in np.resize(rng.permutation(len(views)), _SHAPES):
            if len(boxes) >= _SHAPES:
                break
            view = views[index]
            matrix = aim(view, self._shape, rng, self.settings.augment)
            regions = regions_in(view, matrix, self._shape)
            boxes += targets_of(regions, self.classes, self.settings.rotation, rng).boxes.tolist()
        if not boxes:
            raise InputError(
                "No object is large enough to learn. Raise model.size or model.detail."
            )
        return torch.tensor(boxes[:_SHAPES])

    def _judge(self, network: Network, photo: Photo) -> list[Matches]:
        pixels_at = partial(cached_level, self.dataset, photo)
        size = photo.width, photo.height
        found = detect(network, self.settings, self.classes, size, pixels_at)
        return match(photo, found, self.classes)

    def _count(self, split: Split) -> dict[str, int]:
        regions = (region for photo in self._photos[split] for region in photo.regions)
        return dict(Counter(r.label for r in regions if not r.crowd and r.label in self.classes))


def _losses(model: nn.Module, batch: Batch) -> dict[str, Tensor]:
    pixels, sizes, *joined = batch
    parts = (part.split(own) for part, own in zip(joined, sizes.T.tolist(), strict=True))
    losses: dict[str, Tensor] = model(pixels, [Targets(*own) for own in zip(*parts, strict=True)])
    return losses
