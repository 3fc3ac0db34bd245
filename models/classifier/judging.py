"""Scoring findings against their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from insulab.analysis.scores import classification_scores
from insulab.models.classifier.evidence import Finding
from insulab.models.classifier.verdicts import Floats, Labels, Verdicts


class Findings:
    """Findings as arrays, in one order however the workers shared them out."""

    def __init__(self, findings: Sequence[Finding], classes: Sequence[str]) -> None:
        self.items = sorted(findings, key=lambda finding: (finding.photo, finding.item))
        self.classes = list(classes)
        self.labels = np.array([self.classes.index(finding.label) for finding in self.items])
        self.by_head = np.stack([finding.evidence for finding in self.items], axis=1)
        self.evidence = self.by_head[-1]

    def scores(self, predicted: Labels) -> dict[str, Any]:
        groups = [finding.group for finding in self.items]
        return classification_scores(self.labels.tolist(), predicted.tolist(), self.classes, groups)

    def cross_verdicts(self, evidence: Floats, false_alarms: float | None) -> Labels:
        """Each string's verdict, by thresholds that were fitted without its group."""
        parts = np.unique([finding.group for finding in self.items], return_inverse=True)[1] % 5
        predicted = np.zeros_like(self.labels)
        for held in (parts == part for part in np.unique(parts)):
            verdicts = Verdicts.fit(evidence[~held], self.labels[~held], false_alarms)
            predicted[held] = verdicts.decide(evidence[held])
        return predicted

    def rows(self, verdicts: Verdicts, split: str) -> list[dict[str, Any]]:
        """For the `predictions` table."""
        predicted, chances = verdicts.decide(self.evidence), verdicts.probabilities(self.evidence)
        return [
            {
                "split": split,
                "photo": finding.photo,
                "item": finding.item,
                "box": list(finding.box),
                "label": finding.label,
                "predicted": self.classes[verdict],
                "scores": dict(zip(self.classes, scores.tolist(), strict=True)),
            }
            for finding, verdict, scores in zip(self.items, predicted, chances, strict=True)
        ]
