"""How much one setting gains on another, when both were trained with the same seeds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


class Gain(NamedTuple):
    mean: float
    low: float
    high: float


def paired_gain(differences: ArrayLike, confidence: float) -> Gain | None:
    """The mean gain, with an interval for the luck of the seeds and of the photos together.

    There is a row for each seed: the difference in score on all the photos, and then with each
    block of them left out in turn. The seeds' variance and the jackknife's add up, and Welch's
    rule gives the degrees of freedom. None when there is too little to go on.
    """
    table = np.asarray(differences, np.float64)
    if len(table) < 2 or table.shape[1] < 3 or not np.isfinite(table).all():
        return None
    by_seed, by_block = table[:, 0], table[:, 1:].mean(axis=0)
    freedoms = np.array([len(by_seed) - 1, len(by_block) - 1])
    variances = np.array([by_seed.var() / freedoms[0], by_block.var() * freedoms[1]])
    mean, variance = float(by_seed.mean()), variances.sum()
    if not variance:
        return Gain(mean, mean, mean)
    freedom = 1 / ((variances / variance) ** 2 / freedoms).sum()
    margin = float(stdtrit(freedom, (1 + confidence) / 2) * np.sqrt(variance))
    return Gain(mean, mean - margin, mean + margin)
