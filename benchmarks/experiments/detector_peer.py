"""How accurate torchvision's Mask R-CNN gets on the views that `arg-laptop` trains on.

python benchmarks/experiments/detector_peer.py PHOTOS [key=value ...]

It trains with our number of proposals, which is four times as fast as with its own, and is scored
with its own. Validation and test are scored once, after the last epoch, so nothing is chosen.
"""

import argparse
import json
import sys
import time

from insulab.datasets.loading import load_dataset
from insulab.models.catalog import make_task
from insulab.models.loop import Trainer, initial_model
from insulab.study import load_study

PEER = ["model.kind=mask-rcnn", "train.epochs=5", "train.lr=0.0005"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    options = parser.parse_args()
    study = load_study("arg-laptop", [f"data.path={options.data}", *PEER, *options.overrides])
    recipe = study.recipe
    task = make_task(recipe.model, load_dataset(study.data, 0))
    model = initial_model(task, recipe.seed)
    count = recipe.model.proposals
    model.model.rpn._pre_nms_top_n["training"] = min(1000, 8 * count)
    model.model.rpn._post_nms_top_n["training"] = count
    model.model.roi_heads.fg_bg_sampler.batch_size_per_image = count
    trainer = Trainer(task, model, recipe.train, recipe.seed)

    started = time.process_time()
    for epoch in range(recipe.train.epochs):
        print(epoch + 1, trainer.train(epoch), file=sys.stderr, flush=True)
    found = {"core_minutes": (time.process_time() - started) / 60}
    for split in ("val", "test"):
        found[split] = task.score(trainer.predict(split))
        print(split, found[split], file=sys.stderr, flush=True)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
