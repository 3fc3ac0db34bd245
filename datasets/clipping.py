"""Traversal clipping: a long string is judged as a row of nearly square patches."""

import math
from typing import NamedTuple


class Span(NamedTuple):
    """A stretch along a string, from 0 at one end to 1 at the other."""

    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def shared(self, other: "Span") -> float:
        """How much of the shorter span lies in the longer one, from 0 to 1."""
        common = min(self.end, other.end) - max(self.start, other.start)
        return common / min(self.length, other.length) if common > 0 else 0.0


WHOLE = Span(0.0, 1.0)


def patch_count(width: float, height: float, k: float) -> int:
    """MGFNet's Eq. 2, for a string that lies either way."""
    ratio = max(width, height) / min(width, height)
    # The nudge keeps 3.9 / 1.3, which is 2.999... in floating point, from losing a patch.
    return max(1, math.floor(ratio / k + 1e-9))


def clip(width: float, height: float, k: float, overlap: float = 0.0) -> list[Span]:
    """Equal spans that cover the string from end to end.

    `overlap` lengthens each span by that share, so that a defect on a border is whole in one.
    """
    count = patch_count(width, height, k)
    if count == 1:
        return [WHOLE]
    length = min(1.0, (1 + overlap) / count)
    stride = (1 - length) / (count - 1)
    return [Span(i * stride, i * stride + length) for i in range(count)]
