"""Scores from verdicts and from counts, with 95% intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_DRAWS = 20_000
_GROUPS_AT_ONCE = 256


def spoken(metric: str) -> str:
    """A metric's name in a sentence."""
    words = {"auc": "AUC", "ap": "AP", "ap50": "AP50", "abnormal": "normal-or-not"}
    words |= {count: count.upper() for count in ("tp", "fp", "fn")}
    return " ".join(words.get(word, word) for word in metric.split("_"))


def classification_scores(
    labels: Sequence[int], predicted: Sequence[int], classes: Sequence[str], groups: Sequence[str]
) -> dict[str, Any]:
    """Score at least one string. Class 0 is normal; `groups` names each string's photo or flight.

    The rows of `confusion` are the true classes. A class with no strings has no recall, and is
    left out of the balanced accuracy.
    """
    truth, guess = np.asarray(labels, np.int64), np.asarray(predicted, np.int64)
    group = np.unique(np.asarray(groups), return_inverse=True)[1]
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (truth, guess), 1)
    counts = confusion.sum(axis=1)
    recall = {
        name: float(confusion[c, c] / counts[c]) if counts[c] else None
        for c, name in enumerate(classes)
    }

    # Each score is a weighted share of hits. Balanced accuracy gives each class the same weight.
    alike = np.ones(len(truth))
    kinds = {
        "accuracy": (truth == guess, alike),
        "balanced_accuracy": (truth == guess, counts.max() / counts[truth]),
        "abnormal_accuracy": ((truth == 0) == (guess == 0), alike),
    }
    scores = {name: _score(hit, weight, group) for name, (hit, weight) in kinds.items()}
    return {
        "metric": "balanced_accuracy",
        "unit": "string",
        "count": len(truth),
        **{name: value for name, (value, _) in scores.items()},
        "recall": recall,
        "recall_intervals": {
            name: _score(guess[own] == c, alike[own], group[own])[1]
            for c, name in enumerate(classes)
            if (own := truth == c).any()
        },
        "classes": list(classes),
        "confusion": confusion.tolist(),
        "intervals": {name: interval for name, (_, interval) in scores.items()},
    }


def count_scores(tp: int, fp: int, fn: int) -> dict[str, float]:
    """Eqs. 12 to 14 of the ARG-Mask RCNN paper. Its accuracy has no true negatives to count.

    >>> round(count_scores(316, 5, 4)["precision"], 3)
    0.984
    """
    return {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "precision": tp / max(1, tp + fp),
        "recall": tp / max(1, tp + fn),
        "paper_accuracy": tp / max(1, tp + fp + fn),
    }


def _score(
    hit: NDArray[np.bool_], weight: Floats, group: NDArray[np.int64]
) -> tuple[float, list[float]]:
    """The weighted share of hits, and its interval by a Bayesian bootstrap over groups.

    Strings of one group fail together, so they are drawn together. A plain bootstrap would call
    five hits out of five certain. So one unseen group, as heavy as the heaviest, joins in: all
    wrong for the lower end, all right for the upper. For lone strings of equal weight, that is
    the Clopper-Pearson interval.
    """
    hits, totals = np.bincount(group, hit * weight), np.bincount(group, weight)
    value = float(hits.sum() / totals.sum())

    rng = np.random.default_rng(0)
    drawn_hits, drawn_totals = _reweighted_sums(rng, np.column_stack([hits, totals])).T
    unseen = rng.exponential(totals.max(), _DRAWS)
    low = np.quantile(drawn_hits / (drawn_totals + unseen), 0.025)
    high = np.quantile((drawn_hits + unseen) / (drawn_totals + unseen), 0.975)
    return value, [float(low), float(high)]


def _reweighted_sums(rng: np.random.Generator, rows: Floats) -> Floats:
    """Sum the rows under exponential weights, once for each draw."""
    # Equal rows are drawn as one, since n exponential weights add up to one gamma(n) weight.
    distinct, repeats = np.unique(rows, axis=0, return_counts=True)
    sums = np.zeros((_DRAWS, rows.shape[1]))
    for start in range(0, len(distinct), _GROUPS_AT_ONCE):
        part = slice(start, start + _GROUPS_AT_ONCE)
        sums += rng.gamma(repeats[part], size=(_DRAWS, len(repeats[part]))) @ distinct[part]
    return sums
