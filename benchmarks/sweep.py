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

import insulab
from insulab.study import load_study

PEERS = ["tutorial", "tuned"]
STUDY = ["model.size=48", "model.flips=false", "verdict.seeds=0", "evolve.generations=0"]


def contend(name, folder, *overrides):
    overrides = [f"storage={folder}", *overrides]
    if name == "insulab":
        run = insulab.run("mgfnet-laptop", overrides, stages=["sweep"])
        result = {"best": run.winner["sweep"]["value"], "epochs": len(run.epochs)}
    else:
        from sweep_peers import plain_sweep

        result = plain_sweep(load_study("mgfnet-laptop", overrides), name == "tuned")
    Path(folder, "result.json").write_text(json.dumps(result))


def timed(name, overrides):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--contend", name, folder, *overrides]
        variables, began = os.environ | {"INSULAB_CACHE": f"{folder}/cache"}, time.perf_counter()
        done = subprocess.run(command, env=variables, capture_output=True)
        seconds = time.perf_counter() - began
        assert done.returncode == 0, done.stderr.decode()
        result = json.loads(Path(folder, "result.json").read_text()) | {"seconds": seconds}
    print(name, result, file=sys.stderr, flush=True)
    return result


def main():
    import racing  # it loads torch, which a contender should do only when it needs to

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
    if sys.argv[1:2] == ["--contend"]:
        contend(*sys.argv[2:])
    else:
        main()
