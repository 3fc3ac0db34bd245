"""ARG-Mask RCNN's training against torchvision's Mask R-CNN.

All train on the same views and backbone, as `arg-laptop` says. `Mask R-CNN` is float32 with
torchvision's defaults, and `matched` has our precision and our number of proposals. Both keep
torchvision's 256-channel pyramid and heads, where ours have 64, which is much of the difference.
"""

import numpy as np
import racing

from insulab.datasets.loading import load_dataset
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.study import load_study

PEERS = ["Mask R-CNN", "matched"]


def limit_proposals(peer, count):
    """torchvision takes these only in its constructor, which `Baseline` calls with its defaults."""
    for mode in ("training", "testing"):
        peer.model.rpn._pre_nms_top_n[mode] = min(1000, 8 * count)
        peer.model.rpn._post_nms_top_n[mode] = count
    peer.model.roi_heads.fg_bg_sampler.batch_size_per_image = count


def stepper(recipe, dataset, proposals=None):
    task = make_task(recipe.model, dataset)
    model = initial_model(task, 0)
    if proposals:
        limit_proposals(model, proposals)
    trainer = Trainer(task, model, recipe.train, 0)
    if recipe.model.kind != "arg":
        racing.use_stock_convolutions(model)
    trainer.optimiser.param_groups[0]["lr"] /= 100  # as in the warm-up, so that none diverges

    def step(number):
        views = np.random.default_rng(number).choice(task.size("train"), recipe.train.batch_size)
        batch = task.batch("train", views.tolist(), (0, number))
        return trainer.step(tuple(part.to(trainer.hardware.device) for part in batch)).item()

    return step


def main():
    parser = racing.arguments(__doc__, rounds=5)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--data", help="default: synthetic photos")
    options = racing.parse(parser)

    path = f"data.path={racing.photos(options.data)}"
    study = load_study("arg-laptop", [path, *options.overrides])
    ours, dataset = study.recipe, load_dataset(study.data, 0)
    peer = ours.varied({"model.kind": "mask-rcnn"})
    contenders = {
        "Mask R-CNN": stepper(peer.varied({"train.precision": "float32"}), dataset),
        "matched": stepper(peer, dataset, ours.model.proposals),
        "insulab": stepper(ours, dataset),
    }
    seconds = racing.race(contenders, range(1 + options.rounds))
    racing.show(options, seconds, ours.train.batch_size, "views", PEERS)


if __name__ == "__main__":
    main()
