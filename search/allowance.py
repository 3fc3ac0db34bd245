"""A sweep's budgets of time. They go by the record, and so hold across sittings and crashes."""

import time
from collections.abc import Sequence

from insulab.search.settings import SweepSettings
from insulab.search.stage import Row


class Allowance:
    def __init__(self, settings: SweepSettings, recorded: Sequence[Row], gpus: float) -> None:
        self._settings, self._gpus = settings, gpus
        self._began = time.monotonic() - _time_covered(recorded)
        self._gpu_seconds = sum(row["seconds"] * row["gpus"] for row in recorded)

    def spend(self, seconds: float) -> None:
        """Of one worker."""
        self._gpu_seconds += seconds * self._gpus

    def used_up(self) -> str | None:
        """The budget that is spent, if one is."""
        minutes, hours = self._settings.minutes, self._settings.gpu_hours
        if minutes and time.monotonic() - self._began >= 60 * minutes:
            return f"sweep.minutes={minutes:g}"
        if hours and self._gpu_seconds >= 3600 * hours:
            return f"sweep.gpu_hours={hours:g}"
        return None


def _time_covered(trials: Sequence[Row]) -> float:
    """The seconds in which any of them was running."""
    total = reached = 0.0
    for start, seconds in sorted((row["started"].timestamp(), row["seconds"]) for row in trials):
        total += max(0.0, start + seconds - max(start, reached))
        reached = max(reached, start + seconds)
    return total
