"""ARG-Mask RCNN's training speed, against torchvision's Mask R-CNN.

python benchmarks/detector_train.py [--data FOLDER] [--threads N] [--json] [key=value ...]

All contenders train on the same views, backbone and cores, in turn, as `arg-laptop` says. The
`peer` is float32 with torchvision's defaults. The `matched` peer has our precision and our number
of proposals. Both keep torchvision's wider pyramid and heads. Without --data the photos are
synthetic.
"""

import argparse
import json
import statistics
import tempfile
import time

import numpy as np
import torch

from insulab.datasets.loading import load_dataset
from insulab.datasets.synthetic import write_scenes
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.store.files import open_folder
from insulab.study import load_study


def limit_proposals(peer, count, modes=("training", "testing")):
    """torchvision takes these only in its constructor, which `Baseline` calls with its defaults."""
    for mode in modes:
        peer.model.rpn._pre_nms_top_n[mode] = min(1000, 8 * count)
        peer.model.rpn._post_nms_top_n[mode] = count
    peer.model.roi_heads.fg_bg_sampler.batch_size_per_image = count


def stepper(recipe, dataset, proposals=None):
    task = make_task(recipe.model, dataset)
    model = initial_model(task, 0)
    if proposals:
        limit_proposals(model, proposals)
    trainer = Trainer(task, model, recipe.train, 0)
    trainer.optimiser.param_groups[0]["lr"] /= 100  # as in the warm-up, so that none diverges

    def step(number):
        views = np.random.default_rng(number).choice(task.size("train"), recipe.train.batch_size)
        batch = task.batch("train", views.tolist(), (0, number))
        return trainer.step(tuple(part.to(trainer.hardware.device) for part in batch)).item()

    return step


def race(contenders, jobs):
    """Each contender's seconds for each job. The first job warms up, and is not counted."""
    times = {name: [] for name in contenders}
    for job in jobs:
        for name, work in contenders.items():
            started = time.perf_counter()
            work(job)
            times[name].append(time.perf_counter() - started)
    return {name: seconds[1:] for name, seconds in times.items()}


def show(times, images, as_json):
    """`images` are in one job. A ratio is the median of a contender's time over ours."""
    ratios = {
        name: statistics.median(np.divide(own, times["insulab"])) for name, own in times.items()
    }
    if as_json:
        print(json.dumps({"ratio": ratios["peer"], "ratios": ratios, "seconds": times}))
        return
    for name, seconds in times.items():
        speed = images / statistics.median(seconds)
        print(f"{name:<8} {speed:7.2f} images/s  {ratios[name]:.1f}x our time")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--data")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=5, help="of one batch")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    with tempfile.TemporaryDirectory() as scratch:
        if not options.data:
            write_scenes(open_folder(scratch), 40, 0)
        path = f"data.path={options.data or scratch}"
        study = load_study("arg-laptop", [path, *options.overrides])
        ours, dataset = study.recipe, load_dataset(study.data, 0)
        peer = ours.varied({"model.kind": "mask-rcnn"})
        contenders = {
            "peer": stepper(peer.varied({"train.precision": "float32"}), dataset),
            "matched": stepper(peer, dataset, ours.model.proposals),
            "insulab": stepper(ours, dataset),
        }
        times = race(contenders, range(1 + options.rounds))
    show(times, ours.train.batch_size, options.json)


if __name__ == "__main__":
    main()
