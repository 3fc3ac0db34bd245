"""What a sweep's worker loses between trials, and its share of time in epochs.

python benchmarks/scale/sweep_overhead.py [RUN]

Without a run to look at, it sweeps 200 trials of a task that costs nothing, on one worker.
"""

import os
import sys
import tempfile
from pathlib import Path

import insulab


def describe(run):
    trials = run.rows("sweep")
    trials["start"] = (trials["started"] - trials["started"].min()).dt.total_seconds()
    trials["end"] = trials["start"] + trials["seconds"]
    ordered = trials.sort_values("start")
    gaps = ordered["start"] - ordered.groupby("worker")["end"].shift()
    epochs = run.epochs[run.epochs["key"].isin(trials["key"])]["seconds"].sum()
    share = epochs / (trials["seconds"].sum() + gaps.sum())
    return f"{gaps.mean():.3f} s between each of {len(trials)} trials; {share:.1%} in epochs"


def idle_sweep(folder):
    tests = str(Path(__file__).parents[2] / "tests")
    sys.path.append(tests)
    os.environ["PYTHONPATH"] = tests
    study = Path(folder, "toy.yaml")
    study.write_text("{storage: ., data.synthetic: 30, model.kind: 'toy_task:Toy', model.x: 0.0}")
    overrides = {
        "sweep": {"trials": 200, "epochs": 1},
        "sweep.space": {"model.x": {"low": 0, "high": 1}},
        "evolve.generations": 0,
        "resources.workers": 1,
    }
    return insulab.run(study, overrides, stages=["sweep"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(describe(insulab.open_run(sys.argv[1]) if sys.argv[1:] else idle_sweep(scratch)))
