"""How `insulab data check` scales: a first and a cached pass over 5,000 and 50,000 photos.

    python benchmarks/scale/data_check.py [SMALL LARGE]

The photos are synthetic 96x72 JPEGs with YOLO labels, so that the cost per file shows rather than
the cost per pixel. One photo in a hundred is a flipped, re-encoded copy of another.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

# The command's own code, with its worker processes ended so that their CPU time is counted.
COMMAND = """
from joblib.externals.loky import get_reusable_executor
from insulab.commands.data import app
app(standalone_mode=False)
get_reusable_executor(reuse=True).shutdown()
"""


def write_photos(root: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for folder in ("images", "labels"):
        (root / folder).mkdir(parents=True)
    (root / "classes.txt").write_text("insulator\nbroken\n")
    photo = Image.new("RGB", (96, 72))
    for number in range(count):
        if number % 100 == 99:
            photo = ImageOps.mirror(photo)
        else:
            photo = Image.fromarray(random.integers(0, 256, (9, 12, 3), np.uint8)).resize((96, 72))
        photo.save(root / f"images/{number}.jpg", quality=int(random.integers(60, 90)))
        (root / f"labels/{number}.txt").write_text("0 0.5 0.5 0.8 0.3\n1 0.4 0.5 0.1 0.1\n")


def check(root: Path) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds of all processes, and the number of groups."""
    arguments = ["check", str(root / "data"), "--json", "--sheet", str(root / "sheet.jpg")]
    before, start = os.times(), time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-P", "-c", COMMAND, *arguments],
        env=os.environ | {"INSULAB_CACHE": str(root / "cache")},
    )
    wall, after = time.perf_counter() - start, os.times()
    return wall, sum(after[2:4]) - sum(before[2:4]), json.loads(output)["groups"]


def main() -> None:
    print(f"{os.cpu_count()} cores\nphotos  pass    wall s   CPU s  copies found")
    for count in [int(word) for word in sys.argv[1:]] or [5_000, 50_000]:
        with tempfile.TemporaryDirectory() as folder:
            write_photos(Path(folder, "data"), count)
            for name in ("first", "cached"):
                wall, cpu, groups = check(Path(folder))
                copies = f"{count - groups} of {count // 100}"
                print(f"{count:>6}  {name:<6} {wall:>7.1f} {cpu:>7.1f}  {copies}", flush=True)


if __name__ == "__main__":
    main()
