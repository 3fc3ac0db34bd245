"""Runs with invented numbers, written as the pipeline writes them. The benchmark uses them too."""

import io
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import yaml
from PIL import Image

from insulab.analysis.scores import classification_scores
from insulab.store.files import open_folder
from insulab.store.record import Record
from insulab.store.tables import EPOCHS, EVALUATIONS, PREDICTIONS

START = datetime(2027, 1, 1, tzinfo=UTC)
SPACE = {
    "model.k": {"low": 1.0, "high": 3.0, "log": False},
    "model.alpha": {"low": 0.1, "high": 1.0, "log": False},
    "model.beta": {"low": 0.01, "high": 1.0, "log": True},
}


@pytest.fixture
def invented(tmp_path):
    """Write a run, and give its folder."""
    return lambda name="trial-run", **options: write_run(tmp_path / name, **options)


def write_run(
    path,
    stages=("sweep", "evolve", "train"),
    trials=24,
    generations=6,
    population=10,
    classes=("normal", "breakage", "pollution", "thunderstroke"),
    error=None,
    seed=0,
    extras=False,
):
    """With an `error`, every evaluation of the searches fails with it.

    `extras` are the long runs of an evolution's finalists, and its anchors.
    """
    folder, rng = open_folder(path), np.random.default_rng(seed)
    study = {"name": path.name, "seed": seed, "sweep": {"trials": trials, "space": SPACE}}
    folder.write(
        "study.yaml", yaml.safe_dump(study | {"fingerprints": {"format": 1, "data": "d1"}}).encode()
    )
    splits = {"train": 120, "val": 40, "test": 40}
    items = {split: dict.fromkeys(classes, 20) for split in splits}
    facts = {"root": "scenes", "synthetic": True, "notes": ["Two photos were regrouped."]}
    folder.write_json(
        "data.json",
        facts
        | {
            "unit": "string",
            "negative": classes[0],
            "classes": classes,
            "photos": splits,
            "items": items,
        },
    )
    with Record(folder) as record:
        if "compare" in stages:
            _compare(rng, record, folder, classes)
        for stage in (stage for stage in stages if stage not in ("compare", "verdict")):
            ids, extra = {"stage": stage, "stage_key": f"{stage}-1"}, {}
            if stage == "sweep":
                rows, epochs = _sweep(rng, trials)
            elif stage == "evolve":
                rows, epochs = list(_evolve(rng, generations, population)), []
            else:
                rows, epochs, extra = _train(rng, record, folder, classes)
            if error:
                failure = {"status": "failed", "value": None, "metric": None, "error": error}
                rows, epochs = [row | failure for row in rows], []
            record.add(EPOCHS, [ids | epoch for epoch in epochs])
            record.add(EVALUATIONS, [ids | row | {"number": n} for n, row in enumerate(rows)])
            ending = {"winner": _winner(rows), "default_value": rows[0]["value"]}
            costs = {"budget": len(rows), "seconds": 30.0, "workers": 2}
            folder.write_json(f"stages/{stage}.json", ids | costs | ending | extra)
        if "verdict" in stages:
            _verdict(record, folder)
        if extras:
            _extras(record, folder)
    return folder


def _extras(record, folder):
    for row in record.rows(EVALUATIONS, stage="evolve")[:4]:
        longer = {"stage": "evolve-final", "key": f"{row['key']}-long", "parents": [row["key"]]}
        record.add(EVALUATIONS, [row | longer | {"steps": 100, "value": row["value"] / 2}])
    boxes = [[0, 0, 40, 10, 30], [0, 0, 12, 9, -20]]
    sets = {"evolved": {"anchors": boxes[:1], "coverage": 0.6}}
    folder.write_json("genomes/evolve-1/anchors.json", {"labels": boxes, "sets": sets})


def _verdict(record, folder):
    ids = {"stage": "verdict", "stage_key": "verdict-1"}
    winner = folder.read_json("stages/sweep.json")["winner"]
    for seed in (1, 2, 3):
        for trial, role, value in (("t0", "default", 0.8), (winner["key"], "search", 0.83)):
            score, parameters = value + 0.01 * seed * (role == "search"), json.dumps({"seed": seed})
            row = _row(f"v{seed}{trial}", score, 100 + 5 * seed, 4, role, role=role, number=seed)
            record.add(EVALUATIONS, [ids | row | {"parameters": parameters, "parents": [trial]}])
    number, gain = int(winner["key"][1:]), {"mean": 0.05, "low": 0.01, "high": 0.09}
    reading = {"reading": "better", "trial": number, "goes_on": number, "seeds": 3, "groups": 30}
    found = {"finalists": [{"trial": number, "key": winner["key"], "gain": gain}]}
    ending = {"winner": winner, "default_value": 0.8, "seconds": 20.0, "workers": 2}
    folder.write_json("stages/verdict.json", ids | reading | found | ending)


def _row(key, value, at, seconds, worker, **columns):
    return {
        "key": key,
        "role": "search",
        "status": "complete",
        "metric": "balanced_accuracy",
        "goal": "max",
        "value": value,
        "parameters": "{}",
        "started": START + timedelta(seconds=at),
        "seconds": seconds,
        "worker": f"node-a/{worker}",
    } | columns


def _winner(rows):
    if not (whole := [row for row in rows if row["status"] == "complete"]):
        return None
    best = (max if whole[0]["goal"] == "max" else min)(whole, key=lambda row: row["value"])
    named = {name: best[name] for name in ("key", "metric", "goal", "value")}
    return named | {"parameters": json.loads(best["parameters"])}


def _curve(key, top, length, seconds):
    return [
        {"key": key, "epoch": e, "loss": 1 / e, "value": top * (1 - 0.2**e), "seconds": seconds}
        for e in range(1, length + 1)
    ]


def _sweep(rng, trials):
    """The score rises with k, and with little else."""
    rows, epochs = [], []
    for n in range(trials):
        drawn = (rng.uniform(1, 3), rng.uniform(0.1, 1), 10 ** rng.uniform(-2, 0))
        k, alpha, beta = drawn if n else (1.4, 0.8, 0.2)
        pruned = n % 3 == 2
        top = 0.7 + 0.08 * k + 0.02 * alpha + rng.normal(0, 0.005)
        curve = _curve(f"t{n}", top, 1 if pruned else 3, 2 / k)
        row = _row(f"t{n}", curve[-1]["value"], n // 2 * 6, len(curve) * 2 / k, n % 2)
        row["parameters"] = json.dumps(dict(zip(SPACE, (k, alpha, beta), strict=True)))
        row["metrics"] = {"accuracy": top, "per_second": 40 * k - 30 * alpha}
        row["status"], row["role"] = (
            "pruned" if pruned else "complete",
            "search" if n else "default",
        )
        rows.append(row)
        epochs += curve
    return rows, epochs


def _evolve(rng, generations, population):
    for g, role, n in np.ndindex(generations, 2, population):
        bred = g and not role
        yield _row(
            f"g{g}-{role}-{n}",
            0.9 - 0.2 * bool(bred) * g / generations + rng.normal(0, 0.03),
            3600 + 4 * g + 2 * role,
            3 / population,
            n % 2,
            role="random" if role else "search" if g or n else "default",
            metric="loss",
            goal="min",
            generation=g,
            parents=[f"g{g - 1}-0-{p}" for p in rng.integers(population, size=2)] if bred else [],
            metrics={"diversity": 0.5 if role else 0.5 - 0.4 * g / generations},
        )


def _compare(rng, record, folder, classes):
    variants = {name: [f"c{n}-{seed}" for seed in range(3)] for n, name in enumerate(classes[:2])}
    for number, key in enumerate(key for keys in variants.values() for key in keys):
        score = 0.7 + 0.02 * number
        names = ["auc", "accuracy", "abnormal_accuracy", "balanced_accuracy"]
        metrics = dict.fromkeys(names, score) | {f"recall_{c}": rng.random() for c in classes}
        metrics |= {"balanced_accuracy_low": score - 0.1, "balanced_accuracy_high": score + 0.1}
        metrics |= {"parameters": 11e6, "per_second": 90, "pretrained": 1}
        row = _row(key, score, 7200 + 5 * number, 5, 0, metrics=metrics, number=number)
        ids, rates = {"stage": "compare", "stage_key": "compare-1"}, {"precision": 1, "recall": 1}
        record.add(EPOCHS, [ids | epoch | {"metrics": rates} for epoch in _curve(key, score, 2, 1)])
        record.add(EVALUATIONS, [row | ids])
    plan = {"stage_key": "compare-1", "folds": 5, "variants": variants, "seconds": 0}
    folder.write_json("comparison.json", plan)


def _train(rng, record, folder, classes):
    labels = np.arange(80) % len(classes)
    photos = [f"{classes[label]}/{n}.jpg" for n, label in enumerate(labels)]
    for split in ("val", "test"):
        odds = np.exp(2.5 * np.eye(len(classes))[labels] + rng.normal(size=(80, len(classes))))
        scores, predicted = odds / odds.sum(axis=1, keepdims=True), odds.argmax(axis=1)
        rows = [
            {"photo": photo, "item": 0, "label": classes[label], "predicted": classes[guess]}
            | {"key": "final"}
            | {"stage_key": "train-1", "split": split, "scores": dict(zip(classes, p, strict=True))}
            for photo, label, guess, p in zip(photos, labels, predicted, scores, strict=True)
        ]
        record.add(PREDICTIONS, rows)
    jpeg = io.BytesIO()
    Image.new("RGB", (256, 64), "teal").save(jpeg, "JPEG")
    folder.write("gallery/0.jpg", jpeg.getvalue())
    shown = {"file": "0.jpg", "photo": photos[1], "item": 0, "score": 0.9}
    folder.write_json(
        "gallery/index.json", [shown | {"label": classes[1], "predicted": classes[0]}]
    )
    epochs = _curve("final", 0.93, 5, 3.0)
    test = classification_scores(labels, predicted, classes, photos)
    return [_row("final", epochs[-1]["value"], 7200, 15.0, 0)], epochs, {"epoch": 5, "test": test}
