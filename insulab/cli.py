"""The command line. Exit status: 0 done, 2 the input is wrong, 1 anything else."""

import sys
from typing import NoReturn

import typer

from insulab.commands import data, remote, results, stages
from insulab.errors import InputError, InsulabError

app = typer.Typer(
    help="Find and train the best insulator-defect model that a compute budget allows.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold credentials
)

for name in ("run", "sweep", "evolve", "train", "compare"):
    app.command(name, rich_help_panel="Search and train")(getattr(stages, name))
for command in (remote.submit, remote.status, remote.logs, remote.stop):
    app.command(rich_help_panel="Clusters and running studies")(command)
for command in (results.report, results.evaluate):
    app.command(rich_help_panel="Results")(command)
app.add_typer(data.app, name="data", rich_help_panel="Data")


def main() -> None:
    try:
        app(prog_name="insulab")
    except InsulabError as error:
        _fail(f"Error: {error}", 2 if isinstance(error, InputError) else 1)
    except SystemExit as ending:
        if ending.code == 130:  # typer's answer to KeyboardInterrupt
            _fail("Stopped. Finished work is kept, and the same command goes on from there.", 1)
        raise


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(message, err=True)
    sys.exit(status)
