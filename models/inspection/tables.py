"""The tables of an inspection, written a batch at a time."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from insulab.models.inspection.findings import STATUSES, Origin, Report, Row

_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_WHEN_AND_WHERE = {
    "frame": _COUNT,
    "seconds": _NUMBER,
    "time": _TEXT,
    **dict.fromkeys(["latitude", "longitude", "altitude"], _NUMBER),
}
_PICTURES = [
    *("photo", "status", "classes", "strings", "defects", "not_assessed"),
    *_WHEN_AND_WHERE,
    *("width", "height", "annotated", "note"),
]
_FINDINGS = pa.schema(
    {
        **dict.fromkeys(["photo", "kind", "class"], _TEXT),
        "score": _NUMBER,
        "status": _TEXT,
        "string": _COUNT,
        "verdict": _TEXT,
        "verdict_score": _NUMBER,
        "detector_verdict": _TEXT,
        **dict.fromkeys(["along_start", "along_end", "cx", "cy", "w", "h", "angle"], _NUMBER),
        **_WHEN_AND_WHERE,
        **dict.fromkeys(["found_by", "note"], _TEXT),
    }
)
_BATCH = 500  # pictures
# What a spreadsheet would run as a formula, or turn into a number or a date.
_NOT_TEXT = re.compile(r"\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20].*|\d[\d\s.,:/%eE+-]*", re.DOTALL)


def write_tables(reports: Iterable[Report], folder: Path) -> dict[str, Any]:
    """Also counts what they hold."""
    statuses, defects, located = Counter[str](), Counter[str](), 0
    remaining, comma = iter(reports), ""
    with (
        _spreadsheet(folder / "photos.csv", _PICTURES) as pictures,
        _spreadsheet(folder / "findings.csv", _FINDINGS.names) as findings,
        pq.ParquetWriter(folder / "findings.parquet", _FINDINGS) as parquet,
        (folder / "findings.geojson").open("w", encoding="utf-8") as places,
    ):
        places.write('{"type": "FeatureCollection", "features": [')
        while batch := list(islice(remaining, _BATCH)):
            rows = [
                {name: report.picture[name] for name in Origin._fields} | row
                for report in batch
                for row in report.findings
            ]
            pictures.writerows(_as_text(report.picture) for report in batch)
            findings.writerows(map(_as_text, rows))
            parquet.write_table(pa.Table.from_pylist(rows, _FINDINGS))
            for row in rows:
                if row["latitude"] is not None:
                    places.write(f"{comma}\n{json.dumps(_feature(row))}")
                    comma = ","
            statuses.update(report.picture["status"] for report in batch)
            defects.update(row["class"] for row in rows if row["kind"] == "defect")
            located += sum(report.picture["latitude"] is not None for report in batch)
        places.write("\n]}\n")
    return {
        "photos": statuses.total(),
        "statuses": {status: statuses[status] for status in STATUSES},
        "defects": dict(sorted(defects.items())),
        "located": located,
    }


@contextmanager
def _spreadsheet(path: Path, columns: list[str]) -> Iterator["csv.DictWriter[str]"]:
    # Excel needs the mark to read UTF-8. Quotes keep a name whole where semicolons part the cells.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns, quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        yield writer


def _as_text(row: Row) -> Row:
    return {
        name: f"'{value}" if isinstance(value, str) and _NOT_TEXT.fullmatch(value) else value
        for name, value in row.items()
    }


def _feature(row: Row) -> dict[str, Any]:
    point = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
    return {"type": "Feature", "geometry": point, "properties": row}
