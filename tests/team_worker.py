"""One process of a team that trains without Ray: STUDY FOLDER BACKEND SIZE RANK.

It trains in every team up to that size that has its rank, and saves what it came to.
"""

import sys
import zlib
from dataclasses import replace

import torch

from insulab.datasets.loading import load_dataset
from insulab.datasets.strings import cut_strings
from insulab.models.catalog import make_task
from insulab.models.hardware import true_float32
from insulab.models.loop import Trainer, initial_model
from insulab.models.settings import Recipe
from insulab.study import load_study

CASES = ("joint", "progressive", "bags", "detector")
DETECTOR = {"kind": "arg", "backbone": "test_resnet", "weights": "random", "size": 64}
DETECTOR |= {"detail": 0, "channels": 8, "proposals": 8, "anchors": "usual"}


def train_briefly(recipe, dataset, frozen_norms=True):
    """Two batches of five, and a batch of one, which leaves all but one worker with nothing."""
    changes = {"train.batch_size": 5, "train.optimizer": "sgd", "train.precision": "float32"}
    task = make_task(recipe.model, dataset)
    task.size = lambda split: 11
    model = initial_model(task, 0)
    if frozen_norms:  # batch statistics would differ with the share of the batch
        model.train = lambda mode=True: _with_frozen_norms(model, mode)
    trainer, updates = Trainer(task, model, recipe.varied(changes).train, 0), []
    start = _all_weights(model)
    trainer.optimiser.register_step_post_hook(
        lambda *_: updates.append(zlib.crc32(_all_weights(model).numpy()))
    )
    with true_float32():
        trainer.train(0)
    return {
        "weights": trainer.weights(),
        "updates": updates,
        "moved": float((_all_weights(model) - start).abs().max()),
        "scored": len(trainer.predict("val")),
    }


def _with_frozen_norms(model, mode):
    type(model).train(model, mode)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.eval()
    return model


def _all_weights(model):
    return torch.cat([weight.detach().cpu().flatten() for weight in model.parameters()])


def _case(name, recipe, dataset):
    if name == "detector":  # most photos lose their objects, so some workers see none
        photos = [p if n % 3 == 0 else replace(p, regions=()) for n, p in enumerate(dataset.photos)]
        return Recipe(model=DETECTOR), replace(dataset, photos=tuple(photos))
    if name == "bags":  # with a class for each photo, examples have uneven numbers of patches
        labelled = ((p, cut_strings(p, dataset.classes)[0].label) for p in dataset.photos)
        photos = [
            replace(p, regions=(), label=label, height=p.height // (1 + n % 3))
            for n, (p, label) in enumerate(labelled)
        ]
        changes = {"model.k": 1, "train.accumulate": 2}
        classes = replace(dataset.classes, strings=())
        return recipe.varied(changes), replace(dataset, photos=tuple(photos), classes=classes)
    return recipe.varied({"model.schedule": name}), dataset


def main(study, folder, backend, most, rank):
    study, rank = load_study(study), int(rank)
    dataset, on_cpu = load_dataset(study.data, 0), backend == "gloo"
    if not on_cpu:
        torch.cuda.set_device(rank)
    for size in range(int(most), rank, -1):
        meeting = f"file://{folder}/meet-{size}"
        torch.distributed.init_process_group(backend, meeting, world_size=size, rank=rank)
        for name in CASES if size < 3 else ["bags"]:
            result = train_briefly(*_case(name, study.recipe, dataset), frozen_norms=on_cpu)
            torch.save(result, f"{folder}/{name}-{size}-{rank}")
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
