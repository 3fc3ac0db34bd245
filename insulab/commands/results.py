"""Commands on what a run has left: `evaluate` and `report`."""

from typing import Annotated, Any

import typer

import insulab
from insulab.commands.common import JsonOption, RunArgument, show
from insulab.errors import InputError

COMMANDS = ("report", "evaluate")

ClassifierOption = Annotated[str | None, typer.Option(help="The bundle that judges each string.")]
IdsOption = Annotated[
    str | None,
    typer.Option(help="The COCO labels whose ids a results file uses, if they lie elsewhere."),
]
DetailOption = Annotated[
    int | None,
    typer.Option(help="Seek small objects at this long side, not the detector's own. 0: do not."),
]
LeastScoreOption = Annotated[
    float | None, typer.Option(help="At which a results file's boxes count. By default 0.5.")
]


def evaluate(
    bundle: Annotated[
        str, typer.Argument(help="A trained model, RUN/model; or a COCO results file, NAME.json.")
    ],
    data: Annotated[str, typer.Argument(help="A folder of labelled photos, or s3://...")],
    classifier: ClassifierOption = None,
    detail: DetailOption = None,
    ids: IdsOption = None,
    least_score: LeastScoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model on labelled photos that it was neither trained nor tuned on.

    With --classifier, score the two stages together, beside the detector alone.
    """
    outside = bundle.lower().endswith(".json")
    if not outside and (ids or least_score is not None):
        raise InputError("--ids and --least-score are for a COCO results file. Leave them out.")
    if outside and detail is not None:
        raise InputError("--detail is for a detector's bundle. Leave it out.")
    if outside or classifier or detail is not None:
        from insulab.models.inspection import scoring
        from insulab.models.inspection.settings import Options

        options = {
            "classifier": classifier,
            "detail": detail,
            "ids": ids,
            "least_score": least_score,
        }
        first = {"boxes" if outside else "detector": bundle}
        scores = scoring.evaluate(data, Options.given(options | first))
    else:
        scores = insulab.load_model(bundle).evaluate(data)
    show(scores, _describe(scores), as_json)


def report(run: RunArgument, as_json: JsonOption = False) -> None:
    """Write a run's report.html again, from what it holds now."""
    opened = insulab.open_run(run)

    from insulab.analysis.report import write_report

    place = write_report(opened)
    show({"report": place}, place, as_json)


def _describe(scores: dict[str, Any]) -> str:
    unit = scores["unit"]
    within = f" in {scores['photos']:,} photos" * (unit != "photo")
    lines = [
        f"{scores['count']:,} {'synthetic ' * scores['synthetic']}{unit}s{within}. "
        f"Left out, as seen in training or tuning: {scores['left_out']:,} photos."
    ]
    lines += _with_intervals(scores)
    for name, own in scores.get("per_class", {}).items():
        ap50 = "-" if own["ap50"] is None else f"{own['ap50']:.1%}"
        lines.append(
            f"  {name:<22} AP50 {ap50}; TP {own['tp']}, FP {own['fp']}, FN {own['fn']}; "
            f"precision {own['precision']:.1%}, recall {own['recall']:.1%}"
        )
    if "parameters" in scores:
        lines.append(
            f"{scores['parameters'] / 1e6:.1f} M parameters, "
            f"{scores[f'{unit}s_per_second']:,.1f} {unit}s/s."
        )
    if "two_stage" in scores:
        lines += _describe_stages(scores)
    return "\n".join([*lines, *(f"Note: {note}" for note in scores["notes"])])


def _describe_stages(scores: dict[str, Any]) -> list[str]:
    lines = [
        f"\n{scores['two_stage']['count']:,} strings, found with an AP50 of "
        f"{scores['string_ap50']:.1%}. One that is missed or not assessed counts as wrong."
    ]
    for name in ("detector_alone", "two_stage"):
        if not (own := scores[name]):
            continue
        lines.append(name.replace("_", " ").capitalize())
        lines += _with_intervals(own)
        lines.append(
            f"  {own['missed']:,} missed, {own['not_assessed']:,} not assessed, "
            f"{own['false_strings']:,} found where there is none"
        )
        if "parameters" in own:
            speed = f"{own['photos_per_second']:,.1f} photos/s"
            lines.append(f"  {own['parameters'] / 1e6:.1f} M parameters, {speed}")
    return lines


def _with_intervals(scores: dict[str, Any]) -> list[str]:
    from insulab.analysis.scores import spoken

    rows = [(spoken(name), scores[name], span) for name, span in scores["intervals"].items()]
    recalls = scores.get("recall_intervals", {})
    rows += [(f"recall, {name}", scores["recall"][name], span) for name, span in recalls.items()]
    return [
        f"  {label:<22} {value:6.1%}  (95% interval {low:.1%} to {high:.1%})"
        for label, value, (low, high) in rows
    ]
