"""Score against speed: the Pareto front, and TOPSIS as in the ARG-Mask RCNN paper."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

PAPER_WEIGHTS = (0.8, 0.2)  # of the score, and of the time


def topsis(
    scores: ArrayLike, times: ArrayLike, weights: tuple[float, float] = PAPER_WEIGHTS
) -> NDArray[np.float64]:
    """How near each entrant is to the best score in the least time, from 0 to 1 (Eq. 17 first)."""
    seconds = np.asarray(times, np.float64)
    return closeness([np.asarray(scores, np.float64), seconds.max() - seconds], weights)


def closeness(merits: Sequence[ArrayLike], weights: Sequence[float]) -> NDArray[np.float64]:
    """Eqs. 19 to 24, for merits of which more is better."""
    table = np.column_stack(merits).astype(np.float64)
    lengths = np.linalg.norm(table, axis=0)
    table /= np.where(lengths > 0, lengths, 1)
    best, worst = (np.sqrt((table - end) ** 2 @ weights) for end in (table.max(0), table.min(0)))
    return np.asarray(np.divide(worst, best + worst, out=np.ones_like(best), where=best > 0))


def pareto_front(scores: ArrayLike, speeds: ArrayLike) -> list[int]:
    """The places of the entrants that no other matches in both, best score first."""
    order = np.lexsort((np.negative(speeds), np.negative(scores)))
    fastest = np.maximum.accumulate(np.asarray(speeds, np.float64)[order])
    return [int(place) for place in order[np.diff(fastest, prepend=-np.inf) > 0]]
