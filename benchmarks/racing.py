"""What the races share: their options and inputs, taking turns, and the result."""

import argparse
import json
import statistics
import time
from pathlib import Path

import torch
from torch import nn

import insulab
from insulab.datasets.synthetic import write_scenes
from insulab.store.files import open_folder

KEPT = Path(__file__).parents[1] / "build" / "bench"
EPOCHS = 3  # of a bundle that a race trains for itself


def arguments(description, rounds=None):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--json", action="store_true", help="print the ratio and every time")
    if rounds:
        parser.add_argument("--rounds", type=int, default=rounds)
    return parser


def parse(parser, threads=None):
    parser.add_argument("--threads", type=int, default=threads or torch.get_num_threads())
    options = parser.parse_intermixed_args()
    torch.set_num_threads(options.threads)
    return options


def photos(given):
    """The folder that was given, or else one of synthetic photos."""
    if not given:
        write_scenes(open_folder(given := KEPT / "synthetic"), 100, 1)
    return Path(given).resolve()


def bundle(given, preset, data):
    """The bundle that was given, or else the preset's, briefly trained on `data` and kept."""
    if given:
        return Path(given)
    name = f"{preset}-{data.name}"
    study = {"storage": str(KEPT), "name": name, "data.path": str(data), "train.epochs": EPOCHS}
    insulab.run(preset, study, stages=["train"])
    return KEPT / name / "model"


def use_stock_convolutions(model):
    """Take ours out of a peer that went through our loop or was loaded from a bundle."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.__class__ = nn.Conv2d


def race(contenders, jobs):
    """Each contender's seconds for each job, in turns. The first job warms up, and is left out."""
    seconds = {name: [] for name in contenders}
    for job in jobs:
        for name, work in contenders.items():
            started = time.perf_counter()
            work(job)
            seconds[name].append(time.perf_counter() - started)
    return {name: own[1:] for name, own in seconds.items()}


def ratio(slow, fast):
    return statistics.median(a / b for a, b in zip(slow, fast, strict=True))


def show(options, seconds, amount, unit, peers, ours="insulab", more=None):
    """A job is `amount` of `unit`. The first peer gives `ratio`; `more` are further columns."""
    rows = {
        name: ({f"{unit}/s": amount / statistics.median(own)} if unit else {})
        | {f"times {peer}": ratio(seconds[peer], own) for peer in peers}
        | {title: column.get(name) for title, column in (more or {}).items()}
        for name, own in seconds.items()
    }
    headline = rows[ours][f"times {peers[0]}"]
    result = {"ratio": headline, "figures": rows, "seconds": seconds}
    print(json.dumps(result) if options.json else table(rows))


def table(rows):
    """Markdown, from each row's figures by their titles."""
    titles = list(dict.fromkeys(title for row in rows.values() for title in row))
    lines = [["", *titles], ["---"] * (1 + len(titles))]
    lines += [[name, *(_cell(row.get(title)) for title in titles)] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
    return "" if value is None else str(value)
