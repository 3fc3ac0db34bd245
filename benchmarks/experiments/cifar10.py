"""Figure 8 of the ARG-Mask RCNN paper: GA-GD against SGD and Adam, on a small CNN.

python benchmarks/experiments/cifar10.py CIFAR10 [--plot FILE] [--json]

Each method first gets four short trainings to choose its setting on validation: SGD and Adam their
learning rate, and GA-GD, which descends with the chosen SGD, its mix of genes. Then each trains
with fresh seeds, for equal steps and for equal compute, and the test split scores the last epoch.
Compute is counted in training steps. A picture that a search validates on counts a third as much
as one that it trains on. It takes about half an hour on one core.
"""

import argparse
import json
import statistics
import sys
from dataclasses import replace

from scipy import stats

from insulab.analysis.plots.canvas import BLUE, ORANGE, RED, Plot
from insulab.datasets.loading import load_dataset
from insulab.models.loop import Trainer, initial_model
from insulab.search.ga.alone import evolve_alone
from insulab.search.ga.settings import EvolveSettings
from insulab.search.ga.subject import Subject
from insulab.study import load_study

ADAM = {"train.optimizer": "adamw", "train.weight_decay": 0.05}
RATES = {
    "SGD": [{"train.lr": lr} for lr in (0.03, 0.06, 0.12, 0.24)],
    "Adam": [{**ADAM, "train.lr": lr} for lr in (0.002, 0.004, 0.008, 0.016)],
}
SEARCH = {"population": 12, "generations": 6, "steps": 10, "examples": 256}
SEARCH |= {"finalists": 0, "random_control": False, "prune": False}
MIXES = {
    "all weights, as in the paper": {"layers": [""]},
    "the head": {"layers": ["head"]},
    "all weights, written back": {"layers": [""], "write_back": True},
    "the head and the learning rate": {
        "layers": ["head"],
        "settings": {"train.lr": {"low": 0.01, "high": 1, "log": True}},
    },
}
TUNING_SEED, TUNING_EPOCHS = 100, 2
COLOURS = {"SGD": BLUE, "Adam": ORANGE, "GA-GD": RED}


def search(subject, mix):
    """The winner's genes, and the search's cost."""
    settings = EvolveSettings(**SEARCH, **mix)
    genes, _, rows = evolve_alone(subject, settings)
    each = settings.steps + settings.examples / subject.recipe.train.batch_size / 3
    return genes, len(rows) * each


def train(subject, seed, epochs, values, mix=None, test=False):
    recipe = subject.recipe.varied({**values, "train.epochs": epochs})
    recipe, start, cost = recipe.model_copy(update={"seed": seed}), None, 0
    if mix:
        genes, cost = search(replace(subject, recipe=recipe), mix)
        recipe, start = recipe.varied(genes.settings), genes.state
    task = subject.task()
    trainer = Trainer(task, initial_model(task, seed, start), recipe.train, seed)
    curve = [(epoch.steps, epoch.value) for epoch in (trainer.run_epoch() for _ in range(epochs))]
    result = {"search": cost, "curve": curve, "val": curve[-1][1]}
    if test:
        result["test"] = task.score(trainer.predict("test"))["accuracy"]
    print(seed, epochs, values, mix, result, file=sys.stderr, flush=True)
    return result


def tune(subject):
    """Each method's arguments for `train`, and the validation accuracy of all that it tried."""
    chosen, tried = {}, {}
    for method in COLOURS:
        if method in RATES:
            options = {f"lr {values['train.lr']}": (values, None) for values in RATES[method]}
        else:
            options = {name: (chosen["SGD"][0], mix) for name, mix in MIXES.items()}
        tried[method] = {
            name: train(subject, TUNING_SEED, TUNING_EPOCHS, *option)["val"]
            for name, option in options.items()
        }
        chosen[method] = options[max(options, key=tried[method].get)]
    return chosen, tried


def contest(subject, chosen, seed, epochs):
    steps = {name: train(subject, seed, epochs, *own, test=True) for name, own in chosen.items()}
    more = round(steps["GA-GD"]["search"] / steps["GA-GD"]["curve"][0][0])
    compute = {
        name: train(subject, seed, epochs + more, *chosen[name], test=True) for name in RATES
    }
    return {"equal steps": steps, "equal compute": compute | {"GA-GD": steps["GA-GD"]}}


def draw(contests, file):
    plot = Plot("GA-GD, SGD and Adam on CIFAR-10, each seed a line", "", synthetic=False)
    for axes, terms in zip(plot.panels(2, sharey=True), contests[0], strict=True):
        counted = terms == "equal compute"
        for method, result in (entry for one in contests for entry in one[terms].items()):
            steps, accuracy = zip(*result["curve"], strict=True)
            x = [step + counted * result["search"] for step in steps]
            line = {"SGD": "--", "Adam": ":", "GA-GD": "-"}[method]
            axes.plot(x, accuracy, line, marker=".", color=COLOURS[method], label=method)
        axes.set(xlabel="steps, the search counted" if counted else "steps", title=terms, xlim=0)
    plot.axes[0].set_ylabel("validation accuracy")
    plot.key()
    plot.savefig(file, dpi=90)


def describe(contests):
    for terms in contests[0]:
        scores = {name: [100 * one[terms][name]["test"] for one in contests] for name in COLOURS}
        for name, own in scores.items():
            line = f"{terms:<14} {name:<6} test {statistics.mean(own):.1f}%"
            if name in RATES and len(own) > 1:
                low, high = stats.ttest_rel(scores["GA-GD"], own).confidence_interval()
                line += f"  GA-GD gains {(low + high) / 2:+.1f} (95%: {low:+.1f} to {high:+.1f})"
            print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--plot", default="cifar10.png")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    study = load_study("cifar10", {"data.path": options.data})
    subject = Subject.of(study.recipe, load_dataset(study.data, 0))
    chosen, tried = tune(subject)
    contests = [contest(subject, chosen, seed, options.epochs) for seed in range(options.seeds)]
    draw(contests, options.plot)
    if options.json:
        print(json.dumps({"tuning": tried, "contests": contests}))
    else:
        print(json.dumps(tried, indent=2))
        describe(contests)


if __name__ == "__main__":
    main()
