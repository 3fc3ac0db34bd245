"""`insulab sweep` against hand-written Tune scripts.

Each is a process timed from start to end, with its own Ray and an empty cache. All search k, alpha
and beta with TPE, for the same network, loss and augmentation, with a worker on each core: 8 trials
of up to 4 epochs of `mgfnet-laptop` at 48 px, and a new seed in each round. `tutorial` is the
script that Tune's PyTorch and Optuna tutorials lead to: a new process for each trial, a photo
decoded for each example, float32, channels-first, and a checkpoint every epoch. `tuned` adds reused
actors and ASHA.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import racing

import insulab

PEERS, PEER_SCRIPT = ["tutorial", "tuned"], Path(__file__).with_name("sweep_peers.py")
PRESET = "mgfnet-laptop"
STUDY = ["model.size=48", "model.flips=false", "verdict.seeds=0", "evolve.generations=0"]


def timed(name, overrides):
    ours = name == "insulab"
    program = ["-m", "insulab", "sweep"] if ours else [PEER_SCRIPT, name]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *program, PRESET, f"storage={folder}", *overrides]
        variables, began = os.environ | {"INSULAB_CACHE": f"{folder}/cache"}, time.perf_counter()
        done = subprocess.run(command, env=variables, capture_output=True)
        result = {"seconds": time.perf_counter() - began}
        assert done.returncode == 0, done.stderr.decode()
        if ours:
            run = insulab.open_run(Path(folder, PRESET))
            result |= {"best": run.winner["sweep"]["value"], "epochs": len(run.epochs)}
        else:
            result |= json.loads(Path(folder, "result.json").read_text())
    print(name, result, file=sys.stderr, flush=True)
    return result


def main():
    parser = racing.arguments(__doc__, rounds=3)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--data", help="default: synthetic photos")
    options = parser.parse_intermixed_args()
    study = [f"data.path={racing.photos(options.data)}", *STUDY, *options.overrides]

    results = {name: [] for name in (*PEERS, "insulab")}
    for seed in range(options.rounds):
        for name, own in results.items():
            own.append(timed(name, [*study, f"seed={seed}"]))
    seconds, epochs, best = (
        {name: [result[figure] for result in own] for name, own in results.items()}
        for figure in ("seconds", "epochs", "best")
    )
    more = {
        "seconds": {name: statistics.median(own) for name, own in seconds.items()},
        "epochs trained": {name: ", ".join(map(str, own)) for name, own in epochs.items()},
        "best AUC": {name: ", ".join(f"{v:.3f}" for v in own) for name, own in best.items()},
    }
    racing.show(options, seconds, 1, None, PEERS, more=more)


if __name__ == "__main__":
    main()
