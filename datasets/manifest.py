"""The record of exactly which data a run used, wherever that data is kept."""

import hashlib
import json
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from insulab.datasets.problems import some_of
from insulab.datasets.sample import Dataset, Photo

_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "digest": pa.string(),
        "split": pa.string(),
        "group": pa.string(),
        "width": pa.int64(),
        "height": pa.int64(),
        "labels": pa.string(),  # a digest of the photo's class and regions
    }
)
_CHANGES = {"digest": "changed", "labels": "relabelled", "split": "re-split", "group": "regrouped"}


def fingerprint(dataset: Dataset) -> str:
    """A digest of the photos, labels, groups, splits, classes and scale, but not of the root."""
    return _digest([_meaning(dataset), _rows(dataset)])


def to_parquet(dataset: Dataset) -> bytes:
    schema = _SCHEMA.with_metadata({"insulab_data": json.dumps(_meaning(dataset))})
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(_rows(dataset), schema), sink, compression="zstd")
    return bytes(sink.getvalue())


def differences(manifest: bytes, dataset: Dataset) -> list[str]:
    """A line for each kind of change since the manifest was written; none if there is none."""
    table = pq.ParquetFile(pa.BufferReader(manifest)).read()
    before = {row["name"]: row for row in table.to_pylist()}
    now = {row["name"]: row for row in _rows(dataset)}
    changes: dict[str, list[str]] = defaultdict(list)
    changes["added"] = [name for name in now if name not in before]
    changes["removed"] = [name for name in before if name not in now]
    for column, change in _CHANGES.items():
        for name, row in now.items():
            if name in before and before[name][column] != row[column]:
                changes[change].append(name)
    lines = [f"photos {change}: {some_of(names)}" for change, names in changes.items() if names]
    meant = json.loads(table.schema.metadata[b"insulab_data"])
    for key, value in json.loads(json.dumps(_meaning(dataset))).items():
        if meant[key] != value:
            lines.append(f"data.{key} was {meant[key]}, and is now {value}")
    return lines


def _meaning(dataset: Dataset) -> dict[str, Any]:
    return {**asdict(dataset.classes), "scale": dataset.scale}


def _rows(dataset: Dataset) -> list[dict[str, Any]]:
    return [
        {
            name: _labels(photo) if name == "labels" else getattr(photo, name)
            for name in _SCHEMA.names
        }
        for photo in sorted(dataset.photos, key=lambda photo: photo.name)
    ]


def _labels(photo: Photo) -> str:
    def coarse(values: Any) -> list[int]:
        """In tenths, so that another processor's rounding does not count as a new label."""
        return list(np.rint(np.ravel(values) * 10).astype(int).tolist())

    regions = [
        # A box that was fitted to an outline says nothing new, and depends on OpenCV's version.
        (r.label, r.crowd, coarse(r.bounds), [coarse(part) for part in r.outline or [r.box]])
        for r in photo.regions
    ]
    return _digest([photo.label, regions])


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
