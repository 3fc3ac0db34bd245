"""From evidence to verdicts.

A string's evidence for a defect is the highest logit among its patches. The defects are asked
about in turn, gravest first: "is it broken?", then "if not, is it polluted?". The first whose
evidence passes its threshold is the verdict; if none does, the string is normal.

Class 0 is normal, and class i is the defect in column i - 1 of the evidence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]

_PRIOR = 1.0  # how firmly a fit is held to the network's own logits, in strings


@dataclass(frozen=True)
class Verdicts:
    """Each list has an entry for each defect."""

    thresholds: list[float]
    slopes: list[float]  # the chance of a yes is sigmoid(slope * evidence + offset)
    offsets: list[float]

    @classmethod
    def untuned(cls, defects: int) -> Self:
        """The network's word as it is: a defect wherever a patch gives it over one half."""
        return cls([0.0] * defects, [1.0] * defects, [0.0] * defects)

    @classmethod
    def fit(cls, evidence: Floats, labels: Labels, false_alarms: float | None = None) -> Self:
        """Thresholds for the best balanced accuracy, or the lowest within a false-alarm budget.

        They are where a fitted curve crosses one half. Trying every threshold instead would
        follow the luck of a few validation strings.
        """
        class_weight = 1 / np.bincount(labels)[labels]
        thresholds, slopes, offsets = [], [], []
        for values, yes, asked in _questions(evidence, labels):
            slope, offset = _logistic_fit(values, yes, class_weight[asked])
            thresholds.append(-offset / slope)
            slope, offset = _logistic_fit(values, yes, np.ones(len(yes)))
            slopes.append(slope)
            offsets.append(offset)
        if false_alarms is not None and (labels == 0).any():
            margins = np.sort((evidence[labels == 0] - thresholds).max(1))[::-1]
            shift = margins[int(false_alarms * len(margins))] + 1e-6
            thresholds = [float(threshold + shift) for threshold in thresholds]
        return cls(thresholds, slopes, offsets)

    def decide(self, evidence: Floats) -> Labels:
        found = evidence > self.thresholds
        return np.where(found.any(1), found.argmax(1) + 1, 0)

    def probabilities(self, evidence: Floats) -> Floats:
        """Of each class, calibrated to the validation split's mix of classes."""
        yes = expit(evidence * self.slopes + self.offsets)
        none_so_far = np.cumprod(np.column_stack([np.ones(len(yes)), 1 - yes]), axis=1)
        return np.column_stack([none_so_far[:, -1], none_so_far[:, :-1] * yes])


def auc(evidence: Floats, labels: Labels) -> float:
    """The mean area under the ROC curves of the questions; 0.5 is chance, at any class mix."""
    areas = []
    for values, yes, _ in _questions(evidence, labels):
        if yes.any() and not yes.all():
            others = np.sort(values[~yes])
            below = [np.searchsorted(others, values[yes], side) for side in ("left", "right")]
            areas.append(np.mean(below) / len(others))
    return float(np.mean(areas))


def balanced_accuracy(predicted: Labels, labels: Labels) -> float:
    return float(np.mean([np.mean(predicted[labels == c] == c) for c in np.unique(labels)]))


def _questions(
    evidence: Floats, labels: Labels
) -> Iterator[tuple[Floats, NDArray[np.bool_], NDArray[np.bool_]]]:
    """For each defect: the evidence, the right answers, and the strings that it is asked of."""
    for column, values in enumerate(evidence.T):
        asked = (labels == 0) | (labels > column)
        yield values[asked], labels[asked] == column + 1, asked


def _logistic_fit(values: Floats, yes: NDArray[np.bool_], weights: Floats) -> tuple[float, float]:
    """Slope and offset. With only one kind of answer, the network's logits stand."""
    if yes.all() or not yes.any():
        return 1.0, 0.0
    weights = weights / weights.mean()

    def cost(line: Floats) -> tuple[float, Floats]:
        logits, drift = line[0] * values + line[1], line - (1, 0)
        errors = weights * (expit(logits) - yes)
        total = weights @ (np.logaddexp(0, logits) - yes * logits) + _PRIOR * drift @ drift / 2
        return total, np.array([errors @ values, errors.sum()]) + _PRIOR * drift

    line = minimize(cost, [1.0, 0.0], jac=True, bounds=[(0.01, None), (None, None)]).x
    return float(line[0]), float(line[1])
