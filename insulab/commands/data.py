"""`insulab data`: check, convert and make data sets."""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import ValidationError

from insulab.datasets.settings import DataSettings, FormatName
from insulab.errors import InputError
from insulab.progress import say

app = typer.Typer(help="Check, convert and make data sets.", no_args_is_help=True)

_FILES_SHOWN = 20  # for each warning; errors are all shown, and --json has everything

Data = Annotated[str, typer.Argument(help="The folder of photos and labels, or s3://...")]
Out = Annotated[str, typer.Argument(help="A new or empty folder, or s3://...")]
Format = Annotated[
    FormatName | None,
    typer.Option("--format", help="The label format, for a folder that can be read in two ways."),
]
ClassMap = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="OLD=NEW", help="Rename or merge a class. May be repeated."),
]
Pattern = Annotated[
    str | None, typer.Option(help="Group the photos whose paths give the same match.")
]
ByFolder = Annotated[bool, typer.Option("--group-by-folder", help="Group the photos by folder.")]
Frame = Annotated[
    Literal["shown", "stored"] | None,
    typer.Option(help="Whether labels were drawn after EXIF rotation (shown) or before."),
]


@app.command()
def check(
    path: Data,
    sheet: Annotated[
        Path | None, typer.Option(help="The contact sheet's JPEG file. By default a temporary one.")
    ] = None,
    label_format: Format = None,
    class_map: ClassMap = None,
    group_pattern: Pattern = None,
    group_by_folder: ByFolder = False,
    label_frame: Frame = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Decode every photo, and list all problems. Exits with 2 if a file must be corrected."""
    settings = _settings(path, label_format, class_map, group_pattern, group_by_folder, label_frame)
    from insulab.datasets.check import findings, sheet_of
    from insulab.datasets.classes import require_stated
    from insulab.datasets.convert import require_outside
    from insulab.datasets.survey import survey
    from insulab.store.files import open_folder

    found = survey(settings)
    result = findings(found, settings) | {"sheet": None}
    if found.photos or found.unlabelled:
        place = open_folder(sheet or Path(tempfile.mkdtemp(prefix="insulab-"), "sheet.jpg"))
        require_outside(place, found.root)
        place.write("", sheet_of(found, settings, result))
        result["sheet"] = str(place)
    typer.echo(json.dumps(result) if as_json else _describe(result))
    if errors := sum(problem.fatal for problem in found.problems):
        raise InputError(
            f"{path} has {errors:,} error{'s' * (errors > 1)} to correct before a run."
        )
    require_stated(found.labels, found.photos, settings)


@app.command()
def convert(
    path: Data,
    out: Out,
    to: Annotated[Literal["coco", "labelme", "yolo"], typer.Option(help="The format to write.")],
    label_format: Format = None,
    class_map: ClassMap = None,
    group_pattern: Pattern = None,
    group_by_folder: ByFolder = False,
    label_frame: Frame = None,
) -> None:
    """Write the photos and their labels again, in another format."""
    settings = _settings(path, label_format, class_map, group_pattern, group_by_folder, label_frame)
    from insulab.datasets import convert as converting
    from insulab.datasets.classes import require_stated
    from insulab.datasets.loading import usable
    from insulab.datasets.survey import survey
    from insulab.store.files import open_folder

    found = survey(settings)
    dataset = usable(found, settings)
    require_stated(found.labels, dataset.photos, settings)
    for note in (*dataset.notes, *converting.convert(dataset, open_folder(out), to)):
        say(note)
    typer.echo(f"Wrote {len(dataset.photos):,} photos with {to} labels to {out}")


@app.command()
def synth(
    out: Out,
    photos: Annotated[int, typer.Option(min=1, help="How many photos to make.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same photos.")] = 0,
    infrared: Annotated[
        bool, typer.Option("--infrared", help="Thermal scenes with four faults, for a detector.")
    ] = False,
) -> None:
    """Make synthetic photos of insulator strings, with COCO labels."""
    from insulab.datasets.synthetic import write_scenes
    from insulab.store.files import open_folder

    write_scenes(open_folder(out), photos, seed, infrared=infrared)
    typer.echo(f"Wrote {photos:,} synthetic photos to {out}")


def _settings(
    path: str,
    label_format: FormatName | None,
    class_map: list[str] | None,
    group_pattern: str | None,
    group_by_folder: bool,
    label_frame: Literal["shown", "stored"] | None,
) -> DataSettings:
    pairs = [entry.partition("=")[::2] for entry in class_map or ()]
    if not all(old and new for old, new in pairs):
        raise InputError("--map takes an old and a new class name, as in --map cracked=broken.")
    try:
        return DataSettings(
            path=path,
            format=label_format,
            class_map=dict(pairs),
            group_pattern=group_pattern,
            group_by_folder=group_by_folder,
            label_frame=label_frame,
        )
    except ValidationError as error:
        raise InputError(f"--group-pattern: {error.errors()[0]['msg']}.") from None


def _describe(result: dict[str, Any]) -> str:
    from insulab.datasets.check import class_names

    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)

    kinds = {**result["splits"], **{key: result[key] for key in ("negatives", "unlabelled")}}
    facts = {
        "format": result["format"] + ", synthetic" * result["synthetic"],
        "photos": f"{result['images']:,}" + (f" ({listed(kinds)})" if listed(kinds) else ""),
        "groups": f"{result['groups']:,} ({result['leaking_groups']:,} leaking across splits)",
        "shapes": listed(result["shapes"]),
        "scale": result["scale"] and "{:g} is black, {:g} is white".format(*result["scale"]),
        "sheet": result["sheet"],
    }
    lines = [f"{key:<8}{value}" for key, value in facts.items() if value]
    counts, roles = result["photo_classes"] | result["objects"], result["roles"]
    meanings = {"string": roles["strings"], "defect": roles["defects"], "normal": [roles["normal"]]}
    lines += ["", "  #    count  role    class"] if counts else []
    for number, name in enumerate(class_names(result), start=1):
        role = ", ".join(meaning for meaning, names in meanings.items() if name in names)
        lines.append(f"{number:>3} {counts[name]:>8,}  {role:<6}  {name}")
    lines += ["", *result["notes"]] if result["notes"] else []

    causes: dict[tuple[str, str], list[str]] = {}
    for problem in result["problems"]:
        place = problem["file"] + (f" ({problem['detail']})" if problem["detail"] else "")
        causes.setdefault((problem["severity"], problem["cause"]), []).append(place)
    for (severity, cause), places in causes.items():
        shown = places if severity == "error" else places[:_FILES_SHOWN]
        lines += ["", f"{severity}: {cause}", *(f"  {place}" for place in shown)]
        if len(shown) < len(places):
            lines.append(f"  and {len(places) - len(shown):,} more, which --json lists")
    lines += [] if causes else ["", "No file has a problem."]
    # Names come from the user's files, and must not steer the terminal.
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)
