"""How well `insulab plan` foresees: it plans a study, and then runs it.

python benchmarks/scale/plan.py [STUDY [key=value ...]]

The study is `demo` by default. Pretrained weights are already downloaded, the cache of pixels is
empty, and a stage's time includes starting its workers.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(command, study, folder):
    words = [sys.executable, "-m", "insulab", command, *study, f"storage={folder}", "--json"]
    variables, began = os.environ | {"INSULAB_CACHE": f"{folder}/{command}"}, time.perf_counter()
    output = subprocess.check_output(words, env=variables)
    return json.loads(output), time.perf_counter() - began


def main():
    study = sys.argv[1:] or ["demo"]
    with tempfile.TemporaryDirectory() as folder:
        (planned, _), (real, seconds) = (timed(step, study, folder) for step in ("plan", "run"))
        ran = Path(folder, real["name"])
        kept = (f for f in ran.rglob("*") if f.is_file() and not f.is_relative_to(ran / "data"))
        stored = sum(file.stat().st_size for file in kept)
    rows = {
        f"{name}, s": (own["seconds"], real["stages"][name]["seconds"])
        for name, own in planned["stages"].items()
    }
    rows["in all, s"] = planned["seconds"], seconds
    rows["stored, MB"] = planned["storage"] / 1e6, stored / 1e6
    print("| | planned | real | error |\n|---|---|---|---|")
    for name, (foreseen, found) in rows.items():
        print(f"| {name} | {foreseen:.0f} | {found:.0f} | {foreseen / found - 1:+.0%} |")


if __name__ == "__main__":
    main()
