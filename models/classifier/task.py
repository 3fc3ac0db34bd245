"""Classifying strings with MGFNet or a baseline, as a `Task`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any, cast

import cv2
import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from insulab.datasets.patches import cached_strip
from insulab.datasets.sample import SPLITS, Dataset, Split
from insulab.datasets.strings import String, cut_strings, stray_defects
from insulab.errors import InputError
from insulab.models.classifier.build import build_network
from insulab.models.classifier.evidence import Finding, weigh
from insulab.models.classifier.examples import (
    Example,
    collate,
    examples_of,
    make_bag,
    rebalanced,
    spans_of,
)
from insulab.models.classifier.judging import Findings
from insulab.models.classifier.mgfnet import STEPS
from insulab.models.classifier.network import Network, Output
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.classifier.verdicts import Verdicts, auc, balanced_accuracy
from insulab.models.task import Batch, Census, Conclusion

_GALLERY_SIZE = 12


@lru_cache(maxsize=32)  # a warm worker builds a task for every trial, from the same data set
def strings_of(dataset: Dataset, split: Split) -> list[String]:
    photos = (photo for photo in dataset.photos if photo.split == split)
    return [string for photo in photos for string in cut_strings(photo, dataset.classes)]


class ClassifierTask:
    metric = "auc"
    head = "heads"
    runs_on_mps = True

    def __init__(self, settings: ClassifierSettings, dataset: Dataset) -> None:
        self.settings, self.dataset = settings, dataset
        self.classes = [dataset.classes.normal, *dataset.classes.defects]
        stepwise = settings.kind == "mgfnet" and settings.schedule == "progressive"
        self.phases = STEPS if stepwise else ("joint",)
        self._require_two_classes()
        self._examples: dict[Split, list[Example]] = {
            split: [e for s in strings_of(dataset, split) for e in examples_of(s, settings)]
            for split in ("train", "val")
        }
        self._examples["train"] = rebalanced(
            self._examples["train"], self.classes[1:], settings.balance
        )
        self._width = {
            split: max(len(example.spans) for example in examples)
            for split, examples in self._examples.items()
        }

    def build(self) -> nn.Module:
        return build_network(self.settings, len(self.classes) - 1)

    def size(self, split: Split) -> int:
        return len(self._examples[split])

    def batch(self, split: Split, indices: Sequence[int], seed: Sequence[int] | None) -> Batch:
        size, bags = self.settings.size, []
        for index in indices:
            example = self._examples[split][index]
            rng = np.random.default_rng([*seed, index]) if seed and self.settings.augment else None
            strip = cached_strip(self.dataset, example.string, size)
            bags.append(make_bag(example, strip, self.classes[1:], size, rng))
        return collate(bags, self._width[split])

    def loss(self, model: nn.Module, batch: Batch, phase: str) -> Tensor:
        patches, members, targets, known, masks = batch
        output: Output = model(patches, STEPS.index(phase) if phase in STEPS else None)
        losses = _cross_entropy(output.logits[members], targets, known)
        if output.likeness is None:
            total = losses.sum()
        else:
            total = losses[:-1].sum() + self.settings.alpha * losses[-1]
            total = total + self.settings.beta * output.likeness[members].mean()
        for places in output.places if self.settings.locate else ():
            total = total + self.settings.locate * _place_loss(places[members[:, 0]], masks)
        return total

    def predict(self, model: nn.Module, split: Split, share: slice) -> list[Finding]:
        return weigh(model, self.settings, self.dataset, strings_of(self.dataset, split)[share])

    def score(self, predictions: Sequence[Finding]) -> dict[str, float]:
        found = Findings(predictions, self.classes)
        predicted = self._verdicts(found).decide(found.evidence)
        steps = zip(STEPS, found.by_head[:-1], strict=False)
        return {
            "auc": auc(found.evidence, found.labels),
            "accuracy": float(np.mean(predicted == found.labels)),
            "balanced_accuracy": balanced_accuracy(predicted, found.labels),
            **{f"auc_{head}": auc(evidence, found.labels) for head, evidence in steps},
        }

    def conclude(self, val: Sequence[Finding], test: Sequence[Finding]) -> Conclusion:
        tuning, testing = Findings(val, self.classes), Findings(test, self.classes)
        verdicts = self._verdicts(tuning)
        val_rows = tuning.rows(verdicts, "val")
        return Conclusion(
            description={"classes": self.classes, **asdict(verdicts)},
            test=testing.scores(verdicts.decide(testing.evidence)),
            predictions=val_rows + testing.rows(verdicts, "test"),
            gallery=self._gallery(val_rows),
        )

    def cross_score(self, predictions: Sequence[Finding]) -> dict[str, float]:
        found = Findings(predictions, self.classes)
        verdicts = [found.cross_verdicts(e, self.settings.false_alarms) for e in found.by_head]
        scores = found.scores(verdicts[-1])
        flat = {"auc": auc(found.evidence, found.labels)}
        for name, (low, high) in scores["intervals"].items():
            flat |= {name: scores[name], f"{name}_low": low, f"{name}_high": high}
        flat |= {f"recall_{c}": value for c, value in scores["recall"].items() if value is not None}
        untuned = Verdicts.untuned(len(self.classes) - 1).decide(found.evidence)
        flat["balanced_accuracy_untuned"] = balanced_accuracy(untuned, found.labels)
        for head, predicted in zip(STEPS, verdicts[:-1], strict=False):
            flat[f"balanced_accuracy_{head}"] = balanced_accuracy(predicted, found.labels)
        return flat

    def census(self) -> Census:
        items = {split: self._count(split) for split in SPLITS}
        if not items["test"]:
            raise InputError(f"The test split of {self.dataset.root} holds no string.")
        notes = []
        if stray := sum(stray_defects(p, self.dataset.classes) for p in self.dataset.photos):
            notes.append(f"{stray:,} labelled defects lie on no string, and were not used.")
        return Census(self.classes, items, notes, "string", self.classes[0])

    def groups(self, split: Split) -> list[str]:
        return [s.photo.group or s.photo.name for s in strings_of(self.dataset, split)]

    def essence(self) -> object:
        """k acts only through how many patches each string gets."""
        unused = {"k"} if self.settings.kind == "mgfnet" else {"k", "alpha", "beta", "schedule"}
        strings = [*strings_of(self.dataset, "train"), *strings_of(self.dataset, "val")]
        patches = [len(spans_of(string.box, self.settings)) for string in strings]
        return self.settings.model_dump(mode="json", exclude=unused), patches

    def features(self, model: nn.Module, batch: Batch) -> Batch:
        patches, members, targets, known, _ = batch
        return *(part[members] for part in cast(Network, model).embed(patches)), targets, known

    def head_loss(self, head: Callable[..., Tensor], features: Batch) -> Tensor:
        # No alpha or beta here: fitness must mean the same whatever the sweep chose.
        *embedded, targets, known = features
        return _cross_entropy(head(*embedded), targets, known).mean()

    def _count(self, split: Split) -> dict[str, int]:
        return dict(Counter(string.label for string in strings_of(self.dataset, split)))

    def _require_two_classes(self) -> None:
        for split in ("train", "val"):
            if len(counts := self._count(split)) < 2:
                holds = f"only one class, {next(iter(counts))}" if counts else "no string"
                raise InputError(
                    f"The {split} split of {self.dataset.root} has {holds}, so there is nothing "
                    "to tell apart. Add strings of another class, or say which classes are which "
                    "with data.strings, data.defects and data.normal."
                )
        if self.settings.false_alarms is not None and self.classes[0] not in counts:
            raise InputError("model.false_alarms needs normal strings in the validation split.")

    def _verdicts(self, val: Findings) -> Verdicts:
        return Verdicts.fit(val.evidence, val.labels, self.settings.false_alarms)

    def _gallery(self, rows: list[dict[str, Any]]) -> list[tuple[dict[str, Any], bytes]]:
        strings = {(s.photo.name, s.item): s for s in strings_of(self.dataset, "val")}
        wrong = [row for row in rows if row["predicted"] != row["label"]]
        gallery = []
        for row in sorted(wrong, key=lambda row: row["scores"][row["label"]])[:_GALLERY_SIZE]:
            strip = cached_strip(self.dataset, strings[row["photo"], row["item"]], 128)
            caption = {name: row[name] for name in ("photo", "item", "label", "predicted")}
            caption["score"] = row["scores"][row["predicted"]]
            gallery.append((caption, cv2.imencode(".jpg", strip.pixels[..., ::-1])[1].tobytes()))
        return gallery


def _cross_entropy(logits: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    """Each head's mean loss, from logits shaped (bags, patches, heads, defects)."""
    evidence = logits.float().amax(1)
    losses = functional.softplus(evidence) - targets[:, None] * evidence
    return (known[:, None] * losses).sum(2).mean(0)


def _place_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy at every place of a map, against the masks of the defects."""
    targets = functional.adaptive_max_pool2d(masks, logits.shape[-2:])
    losses = functional.softplus(logits.float()) - targets * logits
    return 10 * ((targets >= 0) * losses).sum(1).mean()
