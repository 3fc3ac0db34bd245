"""A task that trains in milliseconds, and whose score is whatever a test needs."""

import os
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import nn

from insulab.models.task import Census, Conclusion


class Toy:
    """Each photo's score is `gain * x`, plus noise from the photo, the seed and the settings."""

    metric = "score"
    phases = ("only",)

    def __init__(self, dataset, x=0.0, y=0.0, gain=0.0, noise=0.05, fails_with=""):
        self.dataset, self.x, self.y = dataset, x, y
        self.gain, self.noise, self.fails_with = gain, noise, fails_with

    def census(self):
        items = {split: {"any": 1} for split in ("train", "val", "test")}
        return Census(["any"], items, [])

    def build(self):
        return nn.Linear(1, 1)

    def size(self, split):
        return 2

    def batch(self, split, indices, seed):
        if self.fails_with and Path(self.fails_with).exists():
            raise MemoryError("the machine is unwell")
        return (torch.ones(len(indices), 1),)

    def loss(self, model, batch, phase):
        return model(batch[0]).square().mean()

    def predict(self, model, split, share):
        if seen := os.environ.get("TOY_LOG"):
            with Path(seen).open("a") as log:
                print(*(photo.name for photo in self.dataset.photos), file=log)
        photos = self.dataset.only([split]).photos[share]
        weight = model.weight.item()
        return [self.gain * self.x + self._luck(p.name) + self._luck(weight) / 5 for p in photos]

    def score(self, predictions):
        return {"score": float(np.mean(predictions))}

    cross_score = score

    def conclude(self, val, test):
        value = self.score(test)["score"]
        scores = {"metric": "score", "unit": "photo", "count": len(test), "score": value}
        return Conclusion({}, scores | {"intervals": {"score": [value, value]}}, [], [])

    def _luck(self, source):
        seed = zlib.crc32(repr((source, self.x, self.y)).encode())
        return np.random.default_rng(seed).normal(0, self.noise)
