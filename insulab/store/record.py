"""A run's append-only record: anyone reads it, and the one driver adds to it."""

import threading
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from insulab.errors import InsulabError
from insulab.progress import say
from insulab.store.files import Folder
from insulab.store.parts import Parts
from insulab.store.tables import EPOCHS, EVALUATIONS, PREDICTIONS, Table

FLUSH_SECONDS = 3.0
MAX_FILES = 500  # a table with more is compacted, so that a long run stays quick to open


def read_table(run: Folder, table: Table) -> pa.Table:
    """All stored rows of a table, in the order they were added. Safe while a driver works."""
    return Parts(run, table).read()


class Record:
    """The driver's view of the record. Inside `with`, rows are stored in the background."""

    def __init__(self, run: Folder) -> None:
        # In the order of writing: a stored evaluation implies that its details are stored.
        self._tables = {
            table.name: _OpenTable(Parts(run, table))
            for table in (EPOCHS, PREDICTIONS, EVALUATIONS)
        }
        self._memory = threading.Lock()  # never held while waiting for storage
        self._storage = threading.RLock()
        self._failure: Exception | None = None
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._keep_flushing, name="record", daemon=True)

    def __enter__(self) -> Self:
        for table in self._tables.values():
            if table.parts.merge_was_interrupted():
                table.compact()
        self._flusher.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._closing.set()
        try:
            self.flush()
        except InsulabError as failure:
            if error is None:
                raise
            if not isinstance(error, InsulabError):  # else it is one cause, with one message
                say(f"The last results were not stored. {failure}")

    def add(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Queue the rows that the table does not have yet. Missing columns are null.

        Raises if the last background flush failed; the rows are queued all the same.
        """
        rows = list(rows)
        _check_columns(table, set().union(*rows))
        batch = pa.Table.from_pylist(rows, schema=table.schema)
        with self._memory:
            self._tables[table.name].add(batch)
        if self._failure is not None:
            raise self._failure

    def rows(self, table: Table, **equal: Any) -> list[dict[str, Any]]:
        """The stored and queued rows whose columns have the given values, in the order added."""
        _check_columns(table, equal)
        with self._memory:
            rows = self._tables[table.name].everything()
        for column, value in equal.items():
            field = pc.field(column)
            rows = rows.filter(field.is_null() if value is None else field == value)
        found: list[dict[str, Any]] = rows.to_pylist(maps_as_pydicts="strict")
        return found

    def flush(self) -> None:
        """Store every queued row. If that fails they stay queued."""
        with self._storage:
            with self._memory:
                for table in self._tables.values():
                    table.seal()
            for table in self._tables.values():
                table.write_sealed()
            self._failure = None

    def compact(self) -> None:
        """Flush, and merge each table into one file."""
        with self._storage:
            self.flush()
            for table in self._tables.values():
                table.compact()

    def _keep_flushing(self) -> None:
        while not self._closing.wait(FLUSH_SECONDS):
            with self._storage:
                if self._closing.is_set():
                    return
                try:
                    self.flush()
                    for table in self._tables.values():
                        if table.files > MAX_FILES:
                            table.compact()
                except Exception as error:
                    self._failure = error


class _OpenTable:
    """A table's rows in memory, and which of them are still to be stored."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._rows = parts.read()
        self._known = set(self._identities(self._rows))
        self._queued: list[pa.Table] = []
        self._sealed: list[tuple[str, pa.Table]] = []
        self.files = len(parts.names())

    def add(self, batch: pa.Table) -> None:
        new: dict[tuple[Any, ...], int] = {}
        for index, identity in enumerate(self._identities(batch)):
            if identity not in self._known:
                new.setdefault(identity, index)
        if new:
            self._queued.append(batch if len(new) == len(batch) else batch.take(list(new.values())))
            self._known.update(new)

    def everything(self) -> pa.Table:
        return pa.concat_tables([self._rows, *self._queued])

    def seal(self) -> None:
        """Give the queued rows their file's name.

        A write can fail after it took effect. Trying again under the same name doubles nothing.
        """
        if self._queued:
            rows, self._queued = pa.concat_tables(self._queued).combine_chunks(), []
            self._sealed.append((self.parts.new_name(self.files), rows))
            self._rows = pa.concat_tables([self._rows, rows])
            if self._rows.column(0).num_chunks > 100:  # filters pay for every chunk
                self._rows = self._rows.combine_chunks()
            self.files += 1

    def write_sealed(self) -> None:
        while self._sealed:
            self.parts.write(*self._sealed[0])
            del self._sealed[0]

    def compact(self) -> None:
        self.parts.merge()
        self.files = len(self.parts.names())

    def _identities(self, rows: pa.Table) -> Iterable[tuple[Any, ...]]:
        return zip(*(rows[name].to_pylist() for name in self.parts.table.identity), strict=True)


def _check_columns(table: Table, columns: Iterable[str]) -> None:
    if unknown := set(columns).difference(table.schema.names):
        raise ValueError(f"The {table.name} table has no column {', '.join(sorted(unknown))}.")
