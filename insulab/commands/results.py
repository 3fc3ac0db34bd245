"""Commands on what a run has left: `evaluate` and `report`."""

from typing import Annotated, Any

import typer

import insulab
from insulab.commands.common import JsonOption, RunArgument, show

COMMANDS = ("report", "evaluate")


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
    from insulab.analysis.scores import spoken

    unit = scores["unit"]
    within = f" in {scores['photos']:,} photos" * (unit != "photo")
    lines = [
        f"{scores['count']:,} {'synthetic ' * scores['synthetic']}{unit}s{within}. "
        f"Left out, as seen in training or tuning: {scores['left_out']:,} photos."
    ]
    rows = [(spoken(name), scores[name], span) for name, span in scores["intervals"].items()]
    recalls = scores.get("recall_intervals", {})
    rows += [(f"recall, {name}", scores["recall"][name], span) for name, span in recalls.items()]
    for label, value, (low, high) in rows:
        lines.append(f"  {label:<22} {value:6.1%}  (95% interval {low:.1%} to {high:.1%})")
    for name, own in scores.get("per_class", {}).items():
        ap50 = "-" if own["ap50"] is None else f"{own['ap50']:.1%}"
        lines.append(
            f"  {name:<22} AP50 {ap50}; TP {own['tp']}, FP {own['fp']}, FN {own['fn']}; "
            f"precision {own['precision']:.1%}, recall {own['recall']:.1%}"
        )
    if "parameters" in scores:
        lines.append(
            f"{scores['parameters'] / 1e6:.1f} M parameters, "
            f"{scores[f'{unit}s_per_second']:,.1f} {unit}s/s in float32."
        )
    return "\n".join([*lines, *(f"Note: {note}" for note in scores["notes"])])
