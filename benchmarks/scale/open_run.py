"""How long the record of a large, synthetic run takes to write and to open, and a cache hit.

python benchmarks/scale/open_run.py [FOLDER or s3://bucket/prefix]
"""

import argparse
import json
import os
import random
import secrets
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

from insulab.store.cache import cached
from insulab.store.files import Folder, open_folder
from insulab.store.record import Record, read_table
from insulab.store.tables import EVALUATIONS, TABLES


def evaluation(number: int, draw: random.Random) -> dict[str, Any]:
    return {
        "stage": "evolve",
        "stage_key": "benchmark",
        "key": f"{draw.getrandbits(64):016x}",
        "number": number,
        "status": "complete",
        "value": draw.random(),
        "metrics": {"loss": draw.random(), "accuracy": draw.random()},
        "generation": number // 100,
        "parents": [f"{draw.getrandbits(64):016x}" for _ in range(2)],
        "parameters": json.dumps({"train.learning_rate": draw.random()}),
        "seconds": draw.random(),
    }


def measure(title: str, work: Callable[[], object], repeats: int) -> None:
    wall, cpu = [], time.process_time()
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        wall.append(time.perf_counter() - started)
    cpu = (time.process_time() - cpu) / repeats
    print(f"{title:<32}{statistics.median(wall) * 1e3:>11.3f} ms{cpu * 1e3:>11.3f} ms of CPU")


def benchmark(run: Folder, evaluations: int, files: int) -> None:
    draw = random.Random(0)
    rows = [evaluation(number, draw) for number in range(evaluations)]
    record = Record(run)

    def write() -> None:
        for part in range(files):
            record.add(EVALUATIONS, rows[part::files])
            record.flush()

    def read() -> None:
        assert sum(len(read_table(run, table)) for table in TABLES.values()) == evaluations

    measure(f"write {evaluations:,} in {files} files", write, 1)
    measure("open before compaction", read, 3)
    measure("compact", record.compact, 1)
    measure("open after compaction", read, 5)
    print(f"{'size':<32}{sum(entry.size for entry in run.list()) / 1e6:>11.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("storage", nargs="?", help="default: a temporary folder")
    parser.add_argument("--evaluations", type=int, default=100_000)
    parser.add_argument("--files", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run = open_folder(options.storage or temporary) / f"benchmark-{secrets.token_hex(4)}"
        try:
            benchmark(run, options.evaluations, options.files)
        finally:
            for entry in run.list():
                run.delete(entry.name)
        os.environ["INSULAB_CACHE"] = temporary
        cached("photo", lambda: bytes(3_000_000))
        measure("cache hit", lambda: cached("photo", bytes), 10_000)


if __name__ == "__main__":
    main()
