"""MGFNet's training against Algorithm 1 written plainly.

All train the `mgfnet-paper` network (ResNet-50, 224 px, batches of 8, SGD) on the same batches. The
plain one is float32, eager and channels-first, with four updates a batch. `progressive` and `joint`
are our one training loop with each schedule.
"""

import racing
import torch

from insulab.datasets.loading import load_dataset
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.study import load_study


def shortened(recipe, dataset, examples):
    task = make_task(recipe.model, dataset)
    task.size = lambda split: examples
    return task


def ours(recipe, dataset, examples):
    task = shortened(recipe, dataset, examples)
    trainer = Trainer(task, initial_model(task, 0), recipe.train, 0)
    return lambda _: trainer.train(0)


def plain(recipe, dataset, examples, device):
    task, settings = shortened(recipe, dataset, examples), recipe.train
    model = initial_model(task, 0).to(device)
    normalise = model.normalise
    model.normalise = lambda patches: normalise(patches).contiguous()
    optimiser = torch.optim.SGD(
        model.parameters(), settings.lr, settings.momentum, weight_decay=settings.weight_decay
    )

    def train(_):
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
    parser = racing.arguments(__doc__, rounds=3)
    parser.add_argument("--data", help="default: synthetic photos")
    parser.add_argument("--examples", type=int, default=16, help="in a round; a multiple of 8")
    options = racing.parse(parser)

    study = load_study("mgfnet-paper", {"data.path": str(racing.photos(options.data))})
    work = (load_dataset(study.data, 0), options.examples)
    contenders = {
        "plain": plain(study.recipe, *work, "cuda" if torch.cuda.is_available() else "cpu"),
        "progressive": ours(study.recipe, *work),
        "joint": ours(study.recipe.varied({"model.schedule": "joint"}), *work),
    }
    seconds = racing.race(contenders, range(1 + options.rounds))
    racing.show(options, seconds, options.examples, "patches", ["plain"], "joint")


if __name__ == "__main__":
    main()
