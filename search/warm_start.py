"""Starting a sweep from the best trials of an earlier run."""

from typing import Any

from insulab.analysis.frames import ranked
from insulab.analysis.run import open_run
from insulab.analysis.space import space
from insulab.errors import InputError
from insulab.search.settings import SweepSettings

HINTS = 5


def hints(settings: SweepSettings) -> list[dict[str, Any]]:
    """Their settings, best first. Their scores are of other data or epochs, and stay behind."""
    if not settings.start_from:
        return []
    run = open_run(settings.start_from)
    shared = [key for key in space(run.study) if key in settings.free]
    trials = ranked(run.rows("sweep"))
    if trials.empty or not shared:
        raise InputError(
            f"sweep.start_from is {run.folder}, which has no complete trial of "
            f"{' or '.join(settings.free)}. Name another run, or leave it out."
        )
    return list(trials[shared].head(HINTS).to_dict("records"))
