"""`run`, its stages one at a time, and `plan`."""

from collections.abc import Callable
from typing import Annotated

import typer

import insulab
from insulab.commands.common import JsonOption, OverridesArgument, StudyArgument, show

COMMANDS = ("run", "sweep", "verdict", "evolve", "train", "compare", "plan")

Address = Annotated[
    str | None,
    typer.Option(
        help="Join a running Ray from one of its nodes, such as `auto`, not a private one."
    ),
]


def _command(summary: str, *stages: str) -> Callable[..., None]:
    def command(
        study: StudyArgument,
        overrides: OverridesArgument = None,
        address: Address = None,
        as_json: JsonOption = False,
    ) -> None:
        result = insulab.run(study, overrides or (), stages=stages, address=address)
        places = {"report": str(result.folder / "report.html")}
        if result.test:
            places["model"] = str(result.folder / "model")
        lines = (f"{name.capitalize()}: {place}" for name, place in places.items())
        show(result.to_json() | places, "\n".join([result.summary(), *lines]), as_json)

    command.__doc__ = summary
    return command


run = _command(
    "Sweep, judge, evolve, train and report. Run it again to resume.", "sweep", "evolve", "train"
)
sweep = _command("Search the settings with Ray Tune and Optuna.", "sweep")
verdict = _command("Judge the sweep's finalists against the defaults, on fresh seeds.", "verdict")
evolve = _command("Evolve the initial weights with GA-GD, on the sweep's winner.", "evolve")
train = _command("Train from the winners so far with Ray Train, and score the test split.", "train")
compare = _command("Train named variants with several seeds, and give one table.", "compare")


def plan(
    study: StudyArgument, overrides: OverridesArgument = None, as_json: JsonOption = False
) -> None:
    """Time a few real steps, and say what time, memory and storage a study will need."""
    from insulab.study import load_study

    loaded = load_study(study, overrides or ())

    from insulab.pipeline import plan as planning

    planned = planning.plan(loaded)
    show(planned, planning.in_words(planned), as_json)
