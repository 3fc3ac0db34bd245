"""Peak memory of training on a small and a large data set, each in a process of its own.

python benchmarks/scale/train_memory.py [--photos 300 3000]

The photos are synthetic, and the network is tiny, so that it is the data that shows.
"""

import argparse
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from insulab.datasets.loading import load_dataset
from insulab.datasets.synthetic import write_scenes
from insulab.store.files import open_folder
from insulab.study import load_study

TINY = ["model.backbone=test_resnet", "model.weights=random", "model.size=48"]


def peak_of_an_epoch(recipe, dataset):
    from insulab.models.catalog import make_task
    from insulab.models.loop import Trainer, initial_model

    task = make_task(recipe.model, dataset)
    Trainer(task, initial_model(task, 0), recipe.train, 0).run_epoch()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", type=int, nargs="+", default=[300, 3000])
    for photos in parser.parse_args().photos:
        with tempfile.TemporaryDirectory() as folder:
            write_scenes(open_folder(folder), photos, 0)
            study = load_study("demo", [f"data.path={folder}", *TINY])
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                job = process.submit(peak_of_an_epoch, study.recipe, load_dataset(study.data, 0))
                print(f"{photos:>7,} photos  {job.result():6.0f} MiB")


if __name__ == "__main__":
    main()
