"""A small CNN on tiny labelled pictures, for the paper's Figure 8.

A study names it by its import path, so it is also the worked example of a `Task` of your own.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from insulab.analysis.scores import classification_scores
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import SPLITS, Dataset, Split
from insulab.errors import InputError
from insulab.models.task import Batch, Census, Conclusion
from insulab.store.cache import cached
from insulab.store.keys import key_of

_SIDE, _SHIFT = 32, 2  # pixels
_AT_ONCE = 250


class Guess(NamedTuple):
    photo: str
    group: str
    label: int
    predicted: int


class CifarTask:
    metric = "accuracy"
    phases = ("only",)

    def __init__(self, dataset: Dataset, width: int = 24) -> None:
        self._dataset, self._width = dataset, width
        self._photos = {split: dataset.only([split]).photos for split in SPLITS}
        self._loaded: dict[Split, tuple[np.ndarray, Tensor]] = {}
        for photo in dataset.photos:
            if photo.label is None or (photo.width, photo.height) != (_SIDE, _SIDE):
                raise InputError(
                    f"{photo.name} in {dataset.root} is not a {_SIDE} x {_SIDE} picture with one "
                    "class, as CIFAR-10's are. For photos of insulators, use mgfnet-laptop."
                )
        self._classes = sorted({str(photo.label) for photo in dataset.photos})

    def census(self) -> Census:
        items = {s: dict(Counter(str(p.label) for p in self._photos[s])) for s in SPLITS}
        return Census(self._classes, items, [])

    def build(self) -> nn.Module:
        def block(inputs: int, outputs: int, pool: int = 2) -> nn.Module:
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            pooling = nn.MaxPool2d(pool) if pool > 1 else nn.Identity()
            return nn.Sequential(convolution, pooling, nn.BatchNorm2d(outputs), nn.ReLU(True))

        w, model = self._width, nn.Sequential()
        blocks = block(3, w), block(w, 2 * w), block(2 * w, 4 * w), block(4 * w, 4 * w, 1)
        model.add_module("blocks", nn.Sequential(*blocks, nn.AvgPool2d(4), nn.Flatten()))
        model.add_module("head", nn.Linear(4 * w, len(self._classes)))
        return model

    def size(self, split: Split) -> int:
        return len(self._photos[split])

    def batch(self, split: Split, indices: Sequence[int], seed: Sequence[int] | None) -> Batch:
        pictures, labels = self._load(split)
        views = []
        for index in indices:
            # A generator for each picture would cost more than the picture.
            luck = hash((*seed, index)) if seed else None
            span = 2 * _SHIFT + 1
            x, y = (_SHIFT, _SHIFT) if luck is None else divmod(luck // 2 % span**2, span)
            view = pictures[index, y : y + _SIDE, x : x + _SIDE]
            views.append(view[:, ::-1] if luck and luck % 2 else view)
        pixels = torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2)
        return (pixels - 120.0) / 64, labels[list(indices)]

    def loss(self, model: nn.Module, batch: Batch, phase: str) -> Tensor:
        return functional.cross_entropy(model(batch[0]), batch[1])

    def predict(self, model: nn.Module, split: Split, share: slice) -> list[Guess]:
        device, guesses = next(model.parameters()).device, []
        mine = range(self.size(split))[share]
        for first in range(0, len(mine), _AT_ONCE):
            pixels, labels = self.batch(split, part := mine[first : first + _AT_ONCE], None)
            predicted = model(pixels.to(device)).argmax(1).tolist()
            for index, label, guess in zip(part, labels.tolist(), predicted, strict=True):
                photo = self._photos[split][index]
                guesses.append(Guess(photo.name, photo.group or photo.name, label, guess))
        return guesses

    def score(self, predictions: Sequence[Guess]) -> dict[str, float]:
        return {"accuracy": float(np.mean([p.label == p.predicted for p in predictions]))}

    def cross_score(self, predictions: Sequence[Guess]) -> dict[str, float]:
        return self.score(predictions)

    def conclude(self, val: Sequence[Guess], test: Sequence[Guess]) -> Conclusion:
        _, groups, labels, predicted = zip(*test, strict=True)
        scores = classification_scores(labels, predicted, self._classes, groups)
        scores |= {"metric": self.metric, "unit": "photo"}
        del scores["intervals"]["abnormal_accuracy"], scores["abnormal_accuracy"]
        return Conclusion({"classes": self._classes}, scores, predictions=[], gallery=[])

    def _load(self, split: Split) -> tuple[np.ndarray, Tensor]:
        """The pictures, with a margin to shift into, in memory that a node's workers share."""
        if split not in self._loaded:
            photos, side = self._photos[split], _SIDE + 2 * _SHIFT

            def decode() -> bytes:
                pictures = np.stack([read_pixels(self._dataset, photo) for photo in photos])
                margins = (0, 0), (_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0)
                return np.pad(pictures, margins, "reflect").tobytes()

            pixels = cached(f"pictures {key_of([photo.digest for photo in photos])}", decode)
            labels = torch.tensor([self._classes.index(str(photo.label)) for photo in photos])
            self._loaded[split] = np.frombuffer(pixels, np.uint8).reshape(-1, side, side, 3), labels
        return self._loaded[split]
