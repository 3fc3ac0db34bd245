"""Peak memory of the detector's training steps on one square view, with attention on.

python benchmarks/scale/detector_memory.py [--preset arg-paper] [--size 1024] [key=value ...]

It is the whole process's, libraries and optimiser included, or the GPU's if there is one. The
view is of a synthetic photo, and the weights are random.
"""

import argparse
import json
import resource
import tempfile

import torch
from torch.nn import functional

from insulab.datasets.loading import load_dataset
from insulab.datasets.synthetic import write_scenes
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.store.files import open_folder
from insulab.study import load_study


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--preset", default="arg-paper")
    parser.add_argument("--size", type=int, default=1024)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        write_scenes(open_folder(folder), 20, 0)
        fixed = [f"data.path={folder}", f"model.size={options.size}", "model.weights=random"]
        study = load_study(options.preset, [*fixed, *options.overrides])
        task = make_task(study.recipe.model, load_dataset(study.data, 0))
        trainer = Trainer(task, initial_model(task, 0), study.recipe.train, 0)
        pixels, *targets = task.batch("train", [0], None)

    below, beside = (options.size - side for side in pixels.shape[1:3])
    square = functional.pad(pixels, (0, 0, 0, beside, 0, below))
    for _ in range(2):  # the second has the optimiser's state beside it
        trainer.step(tuple(part.to(trainer.hardware.device) for part in (square, *targets)))
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Linux counts in KiB
    gigabytes = (torch.cuda.max_memory_allocated() if torch.cuda.is_available() else peak) / 1e9
    print(json.dumps({"gigabytes": gigabytes}) if options.json else f"{gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
