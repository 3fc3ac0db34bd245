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
    rows = [(n.replace("_", " "), scores[n], span) for n, span in scores["intervals"].items()]
    rows += [
        (f"recall, {c}", scores["recall"][c], s) for c, s in scores["recall_intervals"].items()
    ]
    for label, value, (low, high) in rows:
        lines.append(f"  {label:<22} {value:6.1%}  (95% interval {low:.1%} to {high:.1%})")
    lines.append(
        f"{scores['parameters'] / 1e6:.1f} M parameters, "
        f"{scores['strings_per_second']:,.0f} strings/s in float32."
    )
    return "\n".join([*lines, *(f"Note: {note}" for note in scores["notes"])])
