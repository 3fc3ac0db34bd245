"""The command line. Exit status: 0 done, 2 the input is wrong, 1 anything else."""

import gc
import sys
from typing import NoReturn

import typer

from insulab.commands import data, field, remote, results, stages
from insulab.errors import STOPPED, InputError, InsulabError

app = typer.Typer(
    help="Find and train the best insulator-defect model that a compute budget allows.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold credentials
)

for panel, module in (
    ("Search and train", stages),
    ("Clusters and running studies", remote),
    ("Results", results),
    ("In the field", field),
):
    for name in module.COMMANDS:
        app.command(name, rich_help_panel=panel)(getattr(module, name))
app.add_typer(data.app, name="data", rich_help_panel="Data")


def main() -> None:
    try:
        app(prog_name="insulab")
    except InsulabError as error:
        _fail(f"Error: {error}", 2 if isinstance(error, InputError) else 1)
    except SystemExit as ending:
        if ending.code == 130:  # typer's answer to KeyboardInterrupt
            _fail(STOPPED, 1)
        raise
    finally:
        gc.freeze()  # else Python spends over a second on torch's garbage as it exits


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(message, err=True)
    sys.exit(status)
