"""Commands on what a run has left: `evaluate` and `report`."""

from typing import Annotated, Any

import typer

import insulab
from insulab.commands.common import JsonOption, RunArgument, show


def evaluate(
    bundle: Annotated[str, typer.Argument(help="A trained model: RUN/model.")],
    data: Annotated[str, typer.Argument(help="A folder of labelled photos, or s3://...")],
    as_json: JsonOption = False,
) -> None:
    """Score a model on labelled photos that it was neither trained nor tuned on."""
    scores = insulab.load_model(bundle).evaluate(data)
    show(scores, _describe(scores), as_json)


def report(run: RunArgument, as_json: JsonOption = False) -> None:
    """Write a run's report.html again, from what it holds now."""
    opened = insulab.open_run(run)

    from insulab.analysis.report import write_report

    place = write_report(opened)
    show({"report": place}, place, as_json)


def _describe(scores: dict[str, Any]) -> str:
    lines = [
        f"{scores['count']:,} {'synthetic ' * scores['synthetic']}strings in {scores['photos']:,} "
        f"photos. Left out, as seen in training or tuning: {scores['left_out']:,} photos."
    ]
    for name, (low, high) in scores["intervals"].items():
        label = name.replace("_", " ")
        lines.append(f"  {label:<20} {scores[name]:6.1%}  (95% interval {low:.1%} to {high:.1%})")
    for name, recall in scores["recall"].items():
        lines.append(
            f"  {'recall, ' + name:<20} {'     -' if recall is None else f'{recall:6.1%}'}"
        )
    return "\n".join([*lines, *(f"Note: {note}" for note in scores["notes"])])
