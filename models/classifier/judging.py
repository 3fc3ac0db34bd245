"""Scoring findings against their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from insulab.analysis.scores import classification_scores
from insulab.models.classifier.evidence import Finding
from insulab.models.classifier.verdicts import Verdicts


class Findings:
    """Findings as arrays, in one order however the workers shared them out."""

    def __init__(self, findings: Sequence[Finding], classes: Sequence[str]) -> None:
        self.items = sorted(findings, key=lambda finding: (finding.photo, finding.item))
        self.classes = list(classes)
        self.labels = np.array([self.classes.index(finding.label) for finding in self.items])
        self.by_head = np.stack([finding.evidence for finding in self.items], axis=1)
        self.evidence = self.by_head[-1]

    def scores(self, verdicts: Verdicts) -> dict[str, Any]:
        predicted, groups = verdicts.decide(self.evidence), [f.group for f in self.items]
        return classification_scores(self.labels.tolist(), predicted.tolist(), self.classes, groups)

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
