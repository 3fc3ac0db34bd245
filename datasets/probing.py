"""Decoding every photo once, on every core, and remembering what was found."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from joblib import Parallel, cpu_count, delayed
from pydantic import ConfigDict, TypeAdapter

from insulab.datasets.copies import signature_of
from insulab.datasets.photos import decode, digest_of, once_per_node, to_grey
from insulab.datasets.sample import Source
from insulab.datasets.sources import read_source
from insulab.errors import InputError
from insulab.progress import bar
from insulab.store.cache import cached
from insulab.store.files import Folder, open_folder

_VERSION = 2  # of what a probe holds; a new one empties the cache
_BATCH = 32  # photos, at most on average
_PROCESSES_FROM = 2000  # photos; for fewer, starting processes takes longer than it saves
_DOWNLOADS = 16  # at once


class Probe(NamedTuple):
    width: int
    height: int
    orientation: int
    digest: str
    signature: bytes
    readings: tuple[float, float] | None


Outcome = Probe | str  # or why the photo cannot be used

_OUTCOMES = TypeAdapter(
    list[Outcome], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
)


def probe_all(folder: Folder, sources: Iterable[Source]) -> dict[Source, Outcome]:
    ordered = sorted(set(sources))
    batches = _batches(ordered)
    outcomes: dict[Source, Outcome] = {}
    # Pillow decodes outside the interpreter's lock, so threads do well on large or remote photos.
    many = folder.local and len(ordered) >= _PROCESSES_FROM
    parallel = Parallel(
        n_jobs=cpu_count() if folder.local else max(cpu_count(), _DOWNLOADS),
        prefer="processes" if many else "threads",
        return_as="generator",
        idle_worker_timeout=10,
    )
    with bar("check", len(ordered)) as progress:
        results = parallel(delayed(_probe_batch)(str(folder), batch) for batch in batches)
        for batch, result in zip(batches, results, strict=True):
            outcomes.update(zip(batch, result, strict=True))
            progress.advance(len(batch))
    return outcomes


def _batches(sources: Sequence[Source]) -> list[list[Source]]:
    """Batches chosen by name, so that one new or changed photo leaves the others cached."""
    count = max(16, 1 << (len(sources) // _BATCH).bit_length())
    batches = defaultdict(list)
    for source in sources:
        if source.in_parquet:
            key = f"{source.file}/{source.row_group}/{source.row // _BATCH}"
        else:
            key = str(zlib.crc32(os.fsencode(source.file)) % count)
        batches[key].append(source)
    return list(batches.values())


def _probe_batch(root: str, batch: list[Source]) -> list[Outcome]:
    folder = open_folder(root)

    def make() -> bytes:
        return _OUTCOMES.dump_json([_probe(folder, source) for source in batch])

    key = digest_of(ascii((_VERSION, root, batch)).encode())
    try:
        return _OUTCOMES.validate_json(bytes(cached(f"probes/{key}", make)))
    except (InputError, FileNotFoundError):
        # A file that we may not read can be mended without changing, so this is not remembered.
        return [_probe_or_excuse(folder, source) for source in batch]


def _probe_or_excuse(folder: Folder, source: Source) -> Outcome:
    try:
        return _probe(folder, source)
    except FileNotFoundError:
        return "the file is gone, or is a broken link. Restore it, or remove the link."
    except InputError as error:
        return str(error)


def _probe(folder: Folder, source: Source) -> Outcome:
    try:
        content = read_source(folder, source)
        values, orientation = decode(content)
    except ValueError as error:
        return str(error)
    readings = None
    if values.ndim == 2:
        finite = np.isfinite(values)
        if not finite.any():
            return "the frame holds no finite reading. Remove it."
        # The median passes over dead and stuck pixels.
        smooth = cv2.medianBlur(np.where(finite, values, np.median(values[finite])), 3)
        readings = float(smooth.min()), float(smooth.max())
        values = to_grey(values, readings)
    height, width = values.shape[:2]
    digest = digest_of(content)
    once_per_node(folder, source, digest, lambda: content)  # so that training need not fetch it
    return Probe(width, height, orientation, digest, signature_of(values), readings)
