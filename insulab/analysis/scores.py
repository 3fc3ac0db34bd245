"""A classifier's scores per string, with 95% intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_DRAWS = 20_000
_GROUPS_AT_ONCE = 256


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

    # Each score is a mean of hit rates over strata: the classes, or one that holds every string.
    together = np.zeros_like(truth)
    kinds = {
        "accuracy": (truth == guess, together),
        "balanced_accuracy": (truth == guess, np.unique(truth, return_inverse=True)[1]),
        "abnormal_accuracy": ((truth == 0) == (guess == 0), together),
    }
    scores = {name: _score(hit, stratum, group) for name, (hit, stratum) in kinds.items()}
    return {
        "count": len(truth),
        **{name: value for name, (value, _) in scores.items()},
        "recall": recall,
        "classes": list(classes),
        "confusion": confusion.tolist(),
        "intervals": {name: interval for name, (_, interval) in scores.items()},
    }


def _score(
    hit: NDArray[np.bool_], stratum: NDArray[np.int64], group: NDArray[np.int64]
) -> tuple[float, list[float]]:
    """The mean hit rate of the strata, and its interval by a Bayesian bootstrap over groups.

    Strings of one group fail together, so they share one random weight. A plain bootstrap would
    call five hits out of five certain. So one unseen group joins in: all wrong for the lower end,
    all right for the upper. For lone strings in one stratum, that is the Clopper-Pearson interval.
    """
    shape = (group.max() + 1, stratum.max() + 1)
    hits, totals = np.zeros(shape), np.zeros(shape)
    np.add.at(hits, (group, stratum), hit)
    np.add.at(totals, (group, stratum), 1)
    value = float(np.mean(hits.sum(axis=0) / totals.sum(axis=0)))

    rng = np.random.default_rng(0)
    drawn_hits, drawn_totals = np.hsplit(_reweighted_sums(rng, np.hstack([hits, totals])), 2)
    # The unseen group is as large as the one that a typical string is in.
    size = (totals**2).sum(axis=0) / totals.sum(axis=0)
    unseen = rng.exponential(size=(_DRAWS, 1)) * size
    low = np.quantile((drawn_hits / (drawn_totals + unseen)).mean(axis=1), 0.025)
    high = np.quantile(((drawn_hits + unseen) / (drawn_totals + unseen)).mean(axis=1), 0.975)
    return value, [min(float(low), value), max(float(high), value)]


def _reweighted_sums(rng: np.random.Generator, rows: Floats) -> Floats:
    """Sum the rows under exponential weights, once for each draw."""
    # Equal rows are drawn as one, since n exponential weights add up to one gamma(n) weight.
    distinct, repeats = np.unique(rows, axis=0, return_counts=True)
    sums = np.zeros((_DRAWS, rows.shape[1]))
    for start in range(0, len(distinct), _GROUPS_AT_ONCE):
        part = slice(start, start + _GROUPS_AT_ONCE)
        sums += rng.gamma(repeats[part], size=(_DRAWS, len(repeats[part]))) @ distinct[part]
    return sums
