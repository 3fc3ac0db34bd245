"""Progress bars. They go to standard error, so that `--json` keeps standard output to itself."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from rich import progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


_copies: list[TextIO] = []


def say(message: str) -> None:
    """Tell the user one line."""
    console.print(message)
    log(message)


def log(message: str) -> None:
    """Add a line to the run's log, without showing it."""
    for file in _copies:
        with suppress(OSError):  # a full disk is reported by whatever it stops
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")


@contextmanager
def copied_to(file: TextIO) -> Iterator[None]:
    """While the block runs, keep a copy of what is said and of the bars' notes."""
    _copies.append(file)
    try:
        yield
    finally:
        _copies.remove(file)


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
        task = self._display.tasks[0]
        tell = say if self._display.disable else log
        tell(f"{task.description} {task.completed:.0f}/{task.total}  {note}")

    def reach(self, done: int, note: str) -> None:
        self.advance(done - int(self._display.tasks[0].completed), note)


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
