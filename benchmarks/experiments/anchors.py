"""Evolved anchors against Mask R-CNN's usual ones and k-means, after equal training steps.

python benchmarks/experiments/anchors.py PHOTOS [key=value ...] [--seeds N] [--json]

Each seed evolves 15 anchors on the training boxes, from the usual ones and k-means, and then trains
`arg-laptop` from each set. The score is the last epoch's rotated AP50 on the validation split.
"""

import argparse
import json
import statistics
import sys
import time
from dataclasses import replace

from insulab.datasets.loading import load_dataset
from insulab.models.detector.anchors import usual_anchors
from insulab.models.loop import Trainer, initial_model
from insulab.search.ga.alone import evolve_alone
from insulab.search.ga.subject import Subject
from insulab.study import load_study

STUDY = ["model.anchors=usual", "train.epochs=2"]
STUDY += ["evolve.generations=60", "evolve.random_control=false"]


def score(subject, anchors):
    task, recipe = subject.task(), subject.recipe
    model = initial_model(task, recipe.seed, {task.anchors: anchors})
    trainer = Trainer(task, model, recipe.train, recipe.seed)
    steps = sum(trainer.train(epoch).steps for epoch in range(recipe.train.epochs))
    with trainer.hardware.autocast():
        scores = task.score(trainer.predict("val"))
    return {"coverage": task.coverage(anchors), "steps": steps, **scores}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    overrides = [f"data.path={options.data}", *STUDY, *options.overrides]
    study = load_study("arg-laptop", overrides)
    base, found = Subject.of(study.recipe, load_dataset(study.data, 0)), {}
    task = base.task()

    for seed in range(options.seeds):
        subject = replace(base, recipe=base.recipe.model_copy(update={"seed": seed}))
        started = time.process_time()
        evolved = evolve_alone(subject, study.evolve).genes.state[task.anchors]
        print(f"evolved in {time.process_time() - started:.0f} s of CPU", file=sys.stderr)
        sets = {"usual": usual_anchors(), "k-means": task.fitted_anchors(15), "evolved": evolved}
        for name, anchors in sets.items():
            found.setdefault(name, []).append(score(subject, anchors))
            print(seed, name, found[name][-1], file=sys.stderr, flush=True)

    if options.json:
        print(json.dumps(found))
        return
    for name, runs in found.items():
        each = [run["rotated_ap50"] for run in runs]
        coverage = statistics.mean(run["coverage"] for run in runs)
        seeds = ", ".join(f"{value:.3f}" for value in each)
        print(f"{name:<8} IoU {coverage:.3f}  rotated AP50 {statistics.mean(each):.3f} ({seeds})")


if __name__ == "__main__":
    main()
