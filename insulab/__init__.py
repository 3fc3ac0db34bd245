"""Distributed hyperparameter and genetic search for insulator-defect models.

Importing this is instant: each function loads torch, Ray or pandas only when it needs them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insulab.errors import InputError, InsulabError

if TYPE_CHECKING:
    from insulab.analysis.run import Run, Runs
    from insulab.models.classifier.predictor import Classifier
    from insulab.models.detector.predictor import Detector
    from insulab.models.settings import Precision
    from insulab.study import Overrides

__all__ = ["InputError", "InsulabError", "inspect", "load_model", "open_run", "open_runs", "run"]

# In a checkout, four of our packages lie beside this one. Python and Ray's workers import that
# copy whenever they work in its folder, even after `pip install .`, so it must be whole by itself.
if not Path(__file__).with_name("models").exists():
    __path__.append(str(Path(__file__).parents[1]))


def run(
    study: str | PathLike[str],
    overrides: Overrides = (),
    *,
    stages: Sequence[str] = ("sweep", "evolve", "train"),
    address: str | None = None,
) -> Run:
    """Run, resume or extend a study: a YAML file or a preset's name.

    `overrides` is `["sweep.trials=20"]` or `{"sweep.trials": 20}`. The work goes to the Ray that
    this process has joined, else the one at `address`, else a private one on this machine.
    """
    from insulab.study import load_study

    loaded = load_study(study, overrides)

    from insulab.pipeline.driver import drive

    return drive(loaded, stages, address)


def open_run(location: str | PathLike[str]) -> Run:
    """The results at `<storage>/<name>`, finished or not. Needs neither torch nor Ray."""
    from insulab.analysis import run

    return run.open_run(location)


def open_runs(*locations: str | PathLike[str]) -> Runs:
    """Several runs, to compare."""
    from insulab.analysis import run

    return run.open_runs(*locations)


def load_model(bundle: str | PathLike[str], precision: Precision = "auto") -> Classifier | Detector:
    """The trained model in a bundle, such as `runs/demo/model`. Needs no Ray."""
    from insulab.models.bundle import Bundle

    opened = Bundle.open(bundle)
    if opened.family == "classifier":
        from insulab.models.classifier.predictor import Classifier

        return Classifier(opened, precision)
    if opened.family == "detector":
        from insulab.models.detector.predictor import Detector

        return Detector(opened, precision)
    raise InputError(
        f"{opened.folder} holds a model of your own, {opened.description['model']['kind']}. "
        "Build it as its task does, and load model.safetensors into it."
    )


def inspect(
    source: str | PathLike[str],
    out: str | PathLike[str],
    *,
    address: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Inspect a photo, a folder, a video or a camera, as `insulab inspect` does; gives the counts.

    The options are the command's: `detector=BUNDLE`, `classifier=BUNDLE`, `explain=True` and so
    on. Ray is used only with an `address` or a number of `workers`.
    """
    from insulab.models.inspection.settings import Options

    checked = Options.given(options)

    from insulab.models.inspection.inspecting import Inspection
    from insulab.pipeline import logs, stopping
    from insulab.store.files import open_folder

    folder, spread = open_folder(out), None
    if address or workers:
        from insulab.cluster.flight import over_ray

        spread = partial(over_ray, address, workers, partial(logs.open_log, folder, "ray.log"))
    with stopping.interruptible():
        return Inspection(folder, checked, stopping.request).run(fspath(source), spread)
