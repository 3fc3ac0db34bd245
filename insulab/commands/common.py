"""Arguments and output that several commands share."""

import json
from typing import Annotated, Any

import typer

StudyArgument = Annotated[str, typer.Argument(help="A YAML file, or a preset such as demo.")]
OverridesArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Such as data.path=photos or sweep.trials=20."),
]
RunArgument = Annotated[str, typer.Argument(help="The run's folder: <storage>/<name>.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, and no more.")]


def show(result: dict[str, Any], text: str, as_json: bool) -> None:
    typer.echo(json.dumps(result) if as_json else text)
