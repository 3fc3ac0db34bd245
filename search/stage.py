"""What every stage is given, and what it hands on."""

import json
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
        return self.record.rows(EVALUATIONS, stage_key=self.key)

    def add(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        ours = {"stage": self.name, "stage_key": self.key}
        columns = {name: value for name, value in ours.items() if name in table.schema.names}
        self.record.add(table, ({**columns, **row} for row in rows))

    def outcome(self) -> Row:
        """The best complete evaluation, and the defaults' value. A tie goes to the earlier one."""
        rows = [row for row in self.evaluations() if row["role"] != "random"]
        complete = [row for row in rows if row["status"] == "complete"]
        if not complete:
            raise InsulabError(
                f"Nothing in the {self.name} stage succeeded: {rows[0]['error']}\n"
                "What is recorded is not tried again: raise the budget, or use another name."
            )
        sign = -1 if complete[0]["goal"] == "max" else 1
        best = min(complete, key=lambda row: (sign * row["value"], row["number"]))
        winner = {name: best[name] for name in ("key", "metric", "goal", "value")}
        return {
            "winner": {**winner, "parameters": json.loads(best["parameters"] or "{}")},
            "default_value": next((r["value"] for r in complete if r["role"] == "default"), None),
        }


def failure_of(error: Exception) -> str:
    """Why one evaluation failed. Raises what is no fault of its settings, such as lost data."""
    if isinstance(error, InsulabError) and not isinstance(error, Diverged):
        raise error
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


def now() -> datetime:
    return datetime.now(UTC)
