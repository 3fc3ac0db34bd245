"""An output folder's memory: what was asked for, and each picture that is done.

The tables are made from it at the end, so an inspection that was cut short resumes, and no more
than a few seconds of reports are ever in memory.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from insulab.errors import InputError
from insulab.models.inspection.findings import UNREADABLE, Report
from insulab.store.files import Folder
from insulab.store.guarded import GuardedFolder
from insulab.store.lease import Lease
from insulab.store.tables import FORMAT_VERSION, require_readable

ABOUT = "inspection.json"

_PARTS = "journal/"
_SAVE_SECONDS, _SAVE_REPORTS = 3, 100


class Journal:
    def __init__(self, out: Folder) -> None:
        self.out, self._about = out, out.read_json(ABOUT)
        self._parts = [entry.name for entry in out.list(_PARTS) if entry.name.endswith(".json")]
        self._fresh: list[Report] = []
        self._saved = time.monotonic()

    @property
    def summary(self) -> dict[str, Any] | None:
        """Of an inspection whose tables are up to date."""
        whole = all(map(self.out.exists, self._about.get("tables", ())))
        return self._about.get("summary") if whole else None

    def reopen(self) -> None:
        """Before any work."""
        self._require_unedited()
        self._update(summary=None)

    def add(self, report: Report) -> None:
        self._fresh.append(report)
        if len(self._fresh) >= _SAVE_REPORTS or time.monotonic() - self._saved > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if self._fresh:
            number = int(Path(self._parts[-1]).stem) + 1 if self._parts else 0
            name = f"{_PARTS}{number:08d}.json"
            self.out.write(name, json.dumps(self._fresh).encode())
            self._parts, self._fresh = [*self._parts, name], []
        self._saved = time.monotonic()

    def reports(self) -> Iterator[Report]:
        """In the order of their making. Of a photo that was tried again, only the last."""
        last: dict[tuple[str, int | None], int] = {}
        for place, report in enumerate(self._all()):
            if report.picture["status"] == UNREADABLE or _which(report) in last:
                last[_which(report)] = place
        for place, report in enumerate(self._all()):
            if report.picture["status"] != UNREADABLE or last[_which(report)] == place:
                yield report

    def finish(self, scratch: Path, summary: dict[str, Any]) -> None:
        """Publish the files in `scratch`."""
        self._require_unedited()
        self._update(tables={})  # so that a crash among the writes is not taken for an edit
        tables = {}
        for file in sorted(scratch.iterdir()):
            self.out.write(file.name, content := file.read_bytes())
            tables[file.name] = hashlib.sha256(content).hexdigest()
        self._update(tables=tables, summary=summary)

    def _require_unedited(self) -> None:
        """The tables will be made anew, so they must still be ours."""
        for name, checksum in self._about.get("tables", {}).items():
            content = self.out.read_or_none(name)
            if content is not None and hashlib.sha256(content).hexdigest() != checksum:
                raise InputError(
                    f"{self.out / name} was edited, and going on would replace it. "
                    "Move it away, or give another --out."
                )

    def _all(self) -> Iterator[Report]:
        for name in self._parts:
            with self.out.naming_damage(name, TypeError):
                reports = [Report(*report) for report in self.out.read_json(name)]
            yield from reports

    def _update(self, **facts: Any) -> None:
        self._about |= facts
        self.out.write_json(ABOUT, self._about)


def _which(report: Report) -> tuple[str, int | None]:
    return report.picture["photo"], report.picture["frame"]


@contextmanager
def open_journal(
    out: Folder, asked: dict[str, Any], on_stop: Callable[[], None]
) -> Iterator[Journal]:
    """Of a new folder, or of one where the same was `asked` before."""
    if out.is_empty():
        out.write_json(ABOUT, {"format": FORMAT_VERSION, "asked": asked})
    if not out.exists(ABOUT):
        raise InputError(f"{out} already holds other files. Give a new or empty folder as --out.")
    with out.naming_damage(ABOUT, TypeError, KeyError, AttributeError):
        require_readable(out, out.read_json(ABOUT)["format"])
        before = out.read_json(ABOUT)["asked"]
        changed = [name.replace("_", "-") for name in asked if before.get(name) != asked[name]]
    if changed:
        raise InputError(
            f"{out} holds an inspection that differs in: {', '.join(changed)}. "
            f"Give another --out, or resume with what its {ABOUT} shows."
        )
    with Lease(out, on_stop) as lease:
        journal = Journal(GuardedFolder(out, lease.check))
        try:
            yield journal
        finally:
            journal.save()
