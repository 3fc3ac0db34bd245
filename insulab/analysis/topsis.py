"""TOPSIS, as in Eqs. 17 and 19 to 24 of the ARG-Mask RCNN paper."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

PAPER_WEIGHTS = (0.8, 0.2)  # of the score, and of the time


def topsis(
    scores: ArrayLike, times: ArrayLike, weights: tuple[float, float] = PAPER_WEIGHTS
) -> NDArray[np.float64]:
    """How near each entrant is to the best score in the least time: from 0 to 1."""
    seconds = np.asarray(times, np.float64)
    table = np.column_stack([np.asarray(scores, np.float64), seconds.max() - seconds])
    lengths = np.linalg.norm(table, axis=0)
    table /= np.where(lengths > 0, lengths, 1)
    best, worst = (np.sqrt((table - end) ** 2 @ weights) for end in (table.max(0), table.min(0)))
    return np.asarray(np.divide(worst, best + worst, out=np.ones_like(best), where=best > 0))
