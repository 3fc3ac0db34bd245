"""The ranges that a sweep searched, as its study file gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    whole: bool  # only whole numbers

    def position(self, values: ArrayLike) -> NDArray[np.float64]:
        """0 at the low end and 1 at the high end, on the scale that the sweep drew from."""
        scale = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        return np.asarray((scale(values) - low) / (high - low), np.float64)

    def edges(self, cells: int) -> NDArray[np.float64]:
        """The borders of equal cells, on that scale."""
        spaced = np.geomspace if self.log else np.linspace
        return np.asarray(spaced(self.low, self.high, cells + 1), np.float64)


def space(study: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting that was drawn, by its dotted key. One that follows from another was not."""
    entries = (study.get("sweep") or {}).get("space") or {}
    return {key: entry for key, entry in entries.items() if not entry.get("one_minus")}


def ranges(study: Mapping[str, Any]) -> dict[str, Range]:
    """The swept settings that vary between two numbers."""
    return {
        key: Range(entry["low"], entry["high"], bool(entry.get("log")), _is_whole(study, key))
        for key, entry in space(study).items()
        if entry.get("low") is not None
    }


def _is_whole(study: Mapping[str, Any], key: str) -> bool:
    section, name = key.split(".")
    low, high = (space(study)[key][end] for end in ("low", "high"))
    return isinstance(study.get(section, {}).get(name), int) and not (low % 1 or high % 1)
