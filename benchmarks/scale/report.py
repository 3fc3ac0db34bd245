"""Time opening and reporting a large run of invented evaluations.

python benchmarks/scale/report.py
"""

import runpy
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from insulab.analysis.report import write_report
from insulab.analysis.run import open_run

SHAPES = {
    "1,000 trials and 100,000 chromosomes": {"trials": 1000, "generations": 250, "population": 200},
    "100,000 trials": {"trials": 100_000, "stages": ["sweep"]},
}


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"  {what}: {time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU")


def main() -> None:
    write_run = runpy.run_path(str(Path(__file__).parents[2] / "tests/analysis/conftest.py"))[
        "write_run"
    ]
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = write_run(Path(scratch) / "large", **shape)
            print(name)
            with timed("open, load the tables and summarise"):
                run = open_run(folder)
                rows = len(run.evaluations) + len(run.epochs) + len(run.predictions)
                run.summary()
            with timed(f"report on {rows:,} rows"):
                report = Path(write_report(run))
            print(f"  size: {report.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
