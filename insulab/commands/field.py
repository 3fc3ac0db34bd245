"""Commands that put a trained model to work: `inspect` and `export`."""

from typing import Annotated, Any, Literal

import typer

import insulab
from insulab.commands.common import JsonOption, show
from insulab.commands.results import ClassifierOption, DetailOption, IdsOption, LeastScoreOption

COMMANDS = ("inspect", "export")


def _option(panel: str, text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, **more)


def inspect(
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT",
            help="A photo, a folder, s3://..., a video, or a camera: 0, /dev/video0, rtsp://...",
        ),
    ],
    out: Annotated[str, typer.Option(help="A new folder, or one to resume; on disk or S3.")],
    detector: Annotated[str | None, typer.Option(help="The bundle that finds strings.")] = None,
    classifier: ClassifierOption = None,
    detail: DetailOption = None,
    boxes: Annotated[
        str | None, typer.Option(help="A COCO results file, in the detector's place.")
    ] = None,
    ids: IdsOption = None,
    least_score: LeastScoreOption = None,
    keep: Annotated[
        Literal["all", "defective", "none"] | None,
        _option("Output", "Which pictures to write. By default all photos, or defective frames."),
    ] = None,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Draw the steps, and Grad-CAM.", rich_help_panel="Output"),
    ] = False,
    least_thickness: Annotated[
        float | None, _option("Judging", "Of a string that can be assessed. By default 16 pixels.")
    ] = None,
    most_blur: Annotated[
        float | None,
        _option("Judging", "Likewise. By default 0.06 of its thickness; 1 allows all."),
    ] = None,
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"], _option("Judging", "Of bundles not exported.")
    ] = "auto",
    every: Annotated[int, _option("Video", "Inspect one frame in this many.")] = 1,
    live: Annotated[
        bool,
        typer.Option(
            "--live", help="Play a video file as if it were a camera.", rich_help_panel="Video"
        ),
    ] = False,
    mavlink: Annotated[
        str | None, _option("Video", "The vehicle, such as udpin:127.0.0.1:14550.")
    ] = None,
    address: Annotated[
        str | None, _option("Ray", "Spread the photos over a running Ray, such as `auto`.")
    ] = None,
    workers: Annotated[
        int | None, _option("Ray", "How many. Without --address, on a private Ray.", min=1)
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find and judge the insulators in photos or video. Run it again to resume."""
    summary = insulab.inspect(
        source,
        out,
        detector=detector,
        classifier=classifier,
        boxes=boxes,
        ids=ids,
        least_score=least_score,
        keep=keep,
        explain=explain,
        least_thickness=least_thickness,
        most_blur=most_blur,
        detail=detail,
        precision=precision,
        every=every,
        live=live,
        mavlink=mavlink,
        address=address,
        workers=workers,
    )
    show(summary, _describe_inspection(summary), as_json)


def export(
    bundle: Annotated[str, typer.Argument(help="A trained model: RUN/model.")],
    out: Annotated[
        str | None, typer.Option(help="A new folder. By default BUNDLE-onnx or BUNDLE-int8.")
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Quantise it. Needs --data.")] = False,
    data: Annotated[
        str | None, typer.Option(help="Labelled photos, to score the export beside the original.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a bundle that ONNX Runtime runs, checked against PyTorch."""
    model = insulab.load_model(bundle, "float32")

    from insulab.models import export as exporting

    facts = exporting.export(model, out, data, int8)
    show(facts, _describe_export(facts), as_json)


def _describe_inspection(summary: dict[str, Any]) -> str:
    lines = [f"{count:>9,}  {status}" for status, count in summary["statuses"].items() if count]
    lines.append(f"{summary['photos']:>9,}  in all; {summary['located']:,} with a position")
    if defects := summary["defects"]:
        lines.append("Defects: " + ", ".join(f"{n:,} {name}" for name, n in defects.items()) + ".")
    if summary["per_second"]:
        dropped = f"; dropped {summary['dropped']:,}" if "dropped" in summary else ""
        lines.append(
            f"Inspected {summary['inspected']:,}, {summary['per_second']:.1f} a second{dropped}."
        )
    return "\n".join([*lines, f"Start with {summary['out']}/photos.csv"])


def _describe_export(facts: dict[str, Any]) -> str:
    from insulab.analysis.scores import spoken

    lines = [
        f"{facts['bundle']}: {facts['megabytes']:.1f} MB of ONNX in {facts['precision']}.",
        f"In float32 it differs from PyTorch by {facts['difference']:.1e} of the largest output.",
    ]
    if scores := facts.get("scores"):
        photos = f"{scores['photos']:,} {'synthetic ' * scores['synthetic']}photos"
        lines.append(f"{'On ' + photos:<26} PyTorch    ONNX")
        for name, before in scores["pytorch"].items():
            lines.append(f"  {spoken(name):<24} {before:7.1%} {scores['onnx'][name]:7.1%}")
    return "\n".join(lines)
