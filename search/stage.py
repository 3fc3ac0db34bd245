"""What every stage is given, and what it hands on."""

import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from insulab.cluster.capacity import Crew
from insulab.datasets.sample import Dataset
from insulab.errors import InsulabError
from insulab.models.loop import Diverged
from insulab.models.settings import Recipe
from insulab.store.files import Folder
from insulab.store.record import Record
from insulab.store.tables import EVALUATIONS, Table

Row = dict[str, Any]


@dataclass(frozen=True)
class Stage:
    name: str
    key: str  # of the study's settings, its data, and the winners before this stage
    recipe: Recipe  # with those winners' values
    dataset: Dataset  # a search is given no test split
    crew: Crew
    folder: Folder
    record: Record

    def evaluations(self) -> list[Row]:
        """What this stage has recorded so far, in earlier sittings too."""
        return latest(self.record.rows(EVALUATIONS, stage_key=self.key))

    def add(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        ours = {"stage": self.name, "stage_key": self.key}
        columns = {name: value for name, value in ours.items() if name in table.schema.names}
        self.record.add(table, ({**columns, **row} for row in rows))


def latest(rows: Iterable[Row]) -> list[Row]:
    """Each evaluation's last attempt."""
    return list({row["key"]: row for row in rows}.values())


def deserves_another_try(row: Row) -> bool:
    """Only divergence is surely the settings' fault. The rest may have been the machine's."""
    return bool(row["status"] == "failed" and not row["error"].startswith(Diverged.__name__))


def failure_of(error: Exception) -> str:
    """Why one evaluation failed. Raises what is no fault of its settings, such as lost data."""
    if isinstance(error, InsulabError) and not isinstance(error, Diverged):
        raise error
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


def now() -> datetime:
    return datetime.now(UTC)
