"""One table's Parquet files: reading them, adding one, and merging them into one.

No storage can swap many files for one at a stroke, and a plain reader must never see a row twice.
So a merge parks all rows outside the table's folder, deletes the old files, and only then adds the
new one. A marker tells our readers when to look at the parked rows, and whether a merge began or
ended while they were reading.
"""

import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from insulab.errors import InputError
from insulab.store.files import Folder
from insulab.store.tables import Table, require_readable

_THREADS = 16
_MERGING, _MERGED = b"merging ", b"merged "


@dataclass(frozen=True)
class Parts:
    run: Folder
    table: Table

    def names(self) -> list[str]:
        """The files that a plain reader would read, oldest first, relative to the run."""
        names = (entry.name for entry in self.run.list(self._folder))
        return [
            name
            for name in names
            if name.endswith(".parquet") and not name.rpartition("/")[2].startswith((".", "_"))
        ]

    def new_name(self, number: int) -> str:
        return f"{self._folder}{number:08d}-{secrets.token_hex(4)}.parquet"

    def read(self) -> pa.Table:
        """Every row that was stored before the call, once, whatever the driver is doing."""
        loaded: dict[str, pa.Table | None] = {}
        marker = self._read_marker()
        while True:
            names = self.names()
            unread = [name for name in names if name not in loaded]
            with ThreadPoolExecutor(_THREADS) as pool:
                loaded.update(zip(unread, pool.map(self._load, unread), strict=True))
            parked = self._load(self._parked) if marker.startswith(_MERGING) else None
            before, marker = marker, self._read_marker()
            if marker == before:
                break
        if marker.startswith(_MERGING) and parked is None:
            raise InputError(
                f"{self.run / self._parked} is missing, and holds rows of an interrupted "
                f"compaction. Restore it, or delete {self.run / self._marker} to go without them."
            )
        found = [rows for rows in (parked, *map(loaded.get, names)) if rows is not None]
        if not found:
            return self.table.schema.empty_table()
        return found[0] if len(found) == 1 else self._distinct(pa.concat_tables(found))

    def write(self, name: str, rows: pa.Table) -> None:
        self.run.write(name, _encode(rows))

    def merge_was_interrupted(self) -> bool:
        return self._read_marker().startswith(_MERGING)

    def merge(self) -> None:
        """Leave one file. After a kill at any point, `read` is right and `merge` recovers."""
        old = self.names()
        if len(old) < 2 and not self.merge_was_interrupted():
            return
        data, name = _encode(self.read()), self.new_name(0)

        self.run.write(self._parked, data)
        self.run.write(self._marker, _MERGING + name.encode())
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(self.run.delete, old))
        self.run.write(name, data)
        self.run.write(self._marker, _MERGED + name.encode())
        self.run.delete(self._parked)

    @property
    def _folder(self) -> str:
        return f"results/{self.table.name}/"

    @property
    def _marker(self) -> str:
        return f"compaction/{self.table.name}.state"

    @property
    def _parked(self) -> str:
        return f"compaction/{self.table.name}.rows"

    def _read_marker(self) -> bytes:
        return self.run.read_or_none(self._marker) or b""

    def _load(self, name: str) -> pa.Table | None:
        """None for a file that a merge has deleted since it was listed."""
        data = self.run.read_or_none(name)
        if data is None:
            return None
        try:
            file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
            version = int((file.schema_arrow.metadata or {}).get(b"insulab_format", 0))
            require_readable(self.run / name, version)
            rows = file.read(use_threads=False)
            if rows.num_rows != file.metadata.num_rows:
                raise ValueError("some rows are missing")
            return rows.cast(self.table.schema)
        except (pa.ArrowException, OSError, ValueError) as error:
            cause = str(error).partition("\n")[0][:100]
            raise InputError(
                f"{self.run / name} is damaged, or is not part of the {self.table.name} table "
                f"({cause}). Restore it from a copy, or move it away to go on without its rows."
            ) from None

    def _distinct(self, rows: pa.Table) -> pa.Table:
        identity = list(self.table.identity)
        numbered = rows.select(identity).append_column("row", pa.arange(0, len(rows)))
        first = numbered.group_by(identity).aggregate([("row", "min")])["row_min"]
        return (rows if len(first) == len(rows) else rows.take(first.sort())).combine_chunks()


def _encode(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", write_page_checksum=True)
    return bytes(sink.getvalue())
