"""MGFNet's training speed, against Algorithm 1 written plainly.

python benchmarks/mgfnet_train.py [--data FOLDER] [--threads N] [--json]

All contenders train the `mgfnet-paper` network (ResNet-50, 224 px, batches of 8, SGD) on the same
batches and cores, in turn. The plain one is float32, eager and channels-first, with four updates
a batch. Ours is the one training loop, with each schedule. Without --data the photos are synthetic.
"""

import argparse
import json
import statistics
import tempfile
import time

import torch

from insulab.datasets.loading import load_dataset
from insulab.datasets.synthetic import write_scenes
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.store.files import open_folder
from insulab.study import load_study


def shortened(recipe, dataset, examples):
    task = make_task(recipe.model, dataset)
    task.size = lambda split: examples
    return task


def ours(recipe, dataset, examples):
    task = shortened(recipe, dataset, examples)
    trainer = Trainer(task, initial_model(task, 0), recipe.train, 0)
    return lambda: trainer.train(0)


def plain(recipe, dataset, examples, device):
    task, settings = shortened(recipe, dataset, examples), recipe.train
    model = initial_model(task, 0).to(device)
    normalise = model.normalise
    model.normalise = lambda patches: normalise(patches).contiguous()
    optimiser = torch.optim.SGD(
        model.parameters(), settings.lr, settings.momentum, weight_decay=settings.weight_decay
    )

    def train():
        for first in range(0, examples, settings.batch_size):
            batch = task.batch("train", range(first, first + settings.batch_size), None)
            for step in task.phases:
                optimiser.zero_grad()
                loss = task.loss(model, tuple(part.to(device) for part in batch), step)
                loss.backward()
                optimiser.step()
        return loss.item()

    return train


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--examples", type=int, default=16, help="in a round; a multiple of 8")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    device = "cuda" if torch.cuda.is_available() else "cpu"

    with tempfile.TemporaryDirectory() as scratch:
        if not options.data:
            write_scenes(open_folder(scratch), max(40, options.examples), 0)
        study = load_study("mgfnet-paper", {"data.path": options.data or scratch})
        work = (load_dataset(study.data, 0), options.examples)
        contenders = {
            "plain": plain(study.recipe, *work, device),
            "progressive": ours(study.recipe, *work),
            "joint": ours(study.recipe.varied({"model.schedule": "joint"}), *work),
        }
        times = {name: [] for name in contenders}
        for _ in range(1 + options.rounds):
            for name, train in contenders.items():
                started = time.perf_counter()
                train()
                times[name].append(time.perf_counter() - started)

    times = {name: seconds[1:] for name, seconds in times.items()}  # the first round warms up
    ratios = {
        name: statistics.median(slow / fast for slow, fast in zip(times["plain"], own, strict=True))
        for name, own in times.items()
    }
    if options.json:
        print(json.dumps({"ratio": ratios["joint"], "ratios": ratios, "seconds": times}))
        return
    for name, seconds in times.items():
        speed = options.examples / statistics.median(seconds)
        print(f"{name:<12} {speed:7.2f} patches/s  {ratios[name]:.1f}x")


if __name__ == "__main__":
    main()
