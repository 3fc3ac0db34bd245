"""Progress bars. They go to standard error, so that `--json` keeps standard output to itself."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    """Tell the user one line."""
    console.print(message)


class Bar:
    """One bar. Where there is no terminal, as in a job's log, it prints a line for each note."""

    def __init__(self, display: progress.Progress, title: str, total: int, done: int) -> None:
        self._display = display
        self._task = display.add_task(title, total=total, completed=done, note="")

    def advance(self, steps: int = 1, note: str | None = None) -> None:
        self._display.advance(self._task, steps)
        if note is None:
            return
        self._display.update(self._task, note=note)
        if self._display.disable:
            task = self._display.tasks[0]
            say(f"{task.description} {task.completed:.0f}/{task.total}  {note}")


@contextmanager
def bar(title: str, total: int, done: int = 0) -> Iterator[Bar]:
    """Show a bar while the block runs."""
    display = progress.Progress(
        progress.TextColumn("{task.description:<8}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        disable=not (console.is_terminal or console.is_jupyter),
        redirect_stdout=False,
        redirect_stderr=False,
    )
    with display:
        yield Bar(display, title, total, done)
