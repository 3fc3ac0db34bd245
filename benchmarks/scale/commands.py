"""Every command on 150 synthetic photos and on 1,500: seconds, and the command's own peak memory.

python benchmarks/scale/commands.py [FOLDER or s3://bucket/prefix] [--photos N ...]

Photos and results are both in that place, and stay there. The network is tiny, so that it is
insulab's own work that shows. Each is one run of a new process, with an empty cache at first.
"""

import argparse
import os
import secrets
import sys
import tempfile
import time

TINY = ["model.backbone=test_resnet", "model.weights=random", "model.size=48", "train.epochs=2"]


def commands(place, photos):
    data, run = f"{place}/photos", f"{place}/demo"
    study = ["demo", f"data.path={data}", f"storage={place}", *TINY]
    opening = f"import insulab; insulab.open_run({run!r}).summary()"
    loading = f"import insulab; insulab.load_model({run + '/model'!r})"
    line = {
        "--help": ["--help"],
        "data synth": ["data", "synth", data, f"--photos={photos}", "--seed=7"],
        "data check": ["data", "check", data],
        "data convert": ["data", "convert", data, f"{place}/yolo", "--to=yolo"],
        "plan": ["plan", *study],
        "sweep": ["sweep", *study],
        "verdict": ["verdict", *study],
        "evolve": ["evolve", *study],
        "train": ["train", *study],
        "run, with nothing left to do": ["run", *study],
        "compare": ["compare", *study, "name=compared", "compare.seeds=2"],
        "status": ["status", run],
        "logs": ["logs", run],
        "report": ["report", run],
        "evaluate": ["evaluate", f"{run}/model", data],
        "export": ["export", f"{run}/model"],
        "inspect": ["inspect", f"{data}/images", f"--classifier={run}/model", f"--out={place}/out"],
    }
    calls = {"open_run": ["-c", opening], "load_model": ["-c", loading]}
    return {name: ["-m", "insulab", *words] for name, words in line.items()} | calls


def measure(words, scratch):
    with tempfile.TemporaryFile() as log:
        outputs = [(os.POSIX_SPAWN_DUP2, log.fileno(), stream) for stream in (1, 2)]
        variables, began = os.environ | {"INSULAB_CACHE": f"{scratch}/cache"}, time.perf_counter()
        command = [sys.executable, "-P", *words]
        process = os.posix_spawn(sys.executable, command, variables, file_actions=outputs)
        _, status, usage = os.wait4(process, 0)
        log.seek(0)
        assert status == 0, log.read().decode()
    # Linux counts memory in KiB.
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1024:,.0f} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("place", nargs="?", help="default: a temporary folder")
    parser.add_argument("--photos", type=int, nargs="+", default=[150, 1500])
    options, rows = parser.parse_args(), {}
    for photos in options.photos:
        with tempfile.TemporaryDirectory() as scratch:
            place = f"{options.place or scratch}/benchmark-{secrets.token_hex(4)}"
            for name, words in commands(place, photos).items():
                rows.setdefault(name, []).append(measure(words, scratch))
                print(photos, name, rows[name][-1], file=sys.stderr, flush=True)
    print("| |", *(f"{photos:,} photos |" for photos in options.photos))
    print("|---" * (1 + len(options.photos)) + "|")
    for name, cells in rows.items():
        print(f"| `{name}` |", *(f"{cell} |" for cell in cells))


if __name__ == "__main__":
    main()
