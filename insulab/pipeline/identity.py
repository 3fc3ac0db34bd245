"""What makes a run the run it is: its `study.yaml` and its split manifest."""

import platform
from collections.abc import Sequence
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import yaml

from insulab.datasets import manifest
from insulab.datasets.sample import Dataset
from insulab.errors import InputError
from insulab.models.classifier.settings import NAMED_WEIGHTS
from insulab.schema import Study
from insulab.store.files import read_file
from insulab.store.keys import key_of
from insulab.store.tables import FORMAT_VERSION, STAGES, require_readable
from insulab.study import parse, validate

_STUDY, _MANIFEST = "study.yaml", "manifest.parquet"
_BUDGETS = (
    *("sweep.trials", "sweep.minutes", "sweep.gpu_hours", "verdict.seeds"),
    *("evolve.generations", "evolve.population", "evolve.minutes", "evolve.stall", "train.epochs"),
)
# Where the work is done changes no result, and a comparison's keys tell its variants apart.
_FREE = ("name", "storage", "data.path", "train.workers", "resources.", "compare.")
_LIBRARIES = ("insulab", "torch", "timm", "ray", "optuna", "deap", "numpy", "pyarrow")
_PACKAGES = ("", ".cluster", ".datasets", ".models", ".search")


def as_begun(study: Study, stages: Sequence[str] = STAGES) -> Study:
    """The study to go on with. Refuses any change to its run's settings but a larger budget."""
    folder = study.folder
    text = folder.read_or_none(_STUDY)
    if text is None:
        if folder.exists("report.html") or folder.list("model/"):
            raise InputError(f"{folder} is not a run, and holds files. Choose another name.")
        return study
    source = str(folder / _STUDY)
    stated = {*_fingerprints(text, source)["stated"], *study.stated()}
    before, after = validate(parse(text, source), source).flat(), study.flat()
    changes = []
    for key, value in after.items():
        if value == before[key] or key.startswith(_FREE):
            continue
        if key == "model.weights" and not {value, before[key]} & set(NAMED_WEIGHTS):
            continue  # a file may move; `settle` compares what is in it
        if key in _BUDGETS and key in stated and _raises(key, before[key], value):
            continue
        # The run keeps its own defaults under a newer insulab, and the larger budget that an
        # override gave to a stage which is not being run now.
        if key not in stated or (key in _BUDGETS and key.split(".")[0] not in stages):
            after[key] = before[key]
        else:
            changes.append(f"{key} was {before[key]}, and is now {value}")
    if changes:
        raise _refusal(study, "settings", changes, f"run {source} to go on with it as it was")
    return study if after == study.flat() else validate(after, source)


def _raises(key: str, before: float | None, after: float | None) -> bool:
    if key == "verdict.seeds" and not before:
        return False  # the sweep has seen the photos that a verdict would be given
    return before is not None and (after is None or after > before)  # None is no limit


def settle(study: Study, dataset: Dataset) -> dict[str, Any]:
    """Begin the run, or check that this is the same data. Returns its fingerprints."""
    folder, data = study.folder, manifest.fingerprint(dataset)
    weights = study.model.weights
    weights = weights if weights in NAMED_WEIGHTS else key_of(read_file(weights))
    if text := folder.read_or_none(_STUDY):
        as_begun(study)  # again: another driver may have begun the run before we had the lease
        with folder.naming_damage(_MANIFEST, ValueError, OSError):
            changes = manifest.differences(folder.read(_MANIFEST), dataset)
        if changes:
            raise _refusal(study, "data", changes, "restore the data")
        # `settings` is kept, so that keys stay the same under an insulab that has more of them.
        first = _fingerprints(text, str(folder / _STUDY))
        if first["weights"] != weights:
            change = f"{study.model.weights} holds other weights"
            raise _refusal(study, "settings", [change], "restore the file")
    else:
        folder.write(_MANIFEST, manifest.to_parquet(dataset))
        fixed = {k: v for k, v in study.flat().items() if not k.startswith(_FREE + _BUDGETS)}
        first = {
            "settings": key_of(fixed | {"model.weights": weights}, study.verdict.seeds > 0, data),
            "weights": weights,
            "stated": study.stated(),
        }
    fingerprints = {
        **first,
        "format": FORMAT_VERSION,
        "data": data,
        "code": _code(),
        "libraries": {"python": platform.python_version(), **_versions()},
    }
    folder.write(_STUDY, study.to_yaml(fingerprints=fingerprints).encode())
    return fingerprints


def _fingerprints(text: bytes, source: str) -> dict[str, Any]:
    try:
        fingerprints: dict[str, Any] = yaml.safe_load(text)["fingerprints"]
        version = fingerprints["format"]
    except (yaml.YAMLError, KeyError, TypeError):
        raise InputError(
            f"{source} is damaged or was not written by a run, and would be overwritten. "
            "Restore it, or choose another name or storage."
        ) from None
    require_readable(source, version)
    return fingerprints


def _refusal(study: Study, what: str, changes: list[str], remedy: str) -> InputError:
    lines = "".join(f"\n  {change}" for change in changes)
    return InputError(
        f"{study.folder} is a run with other {what}:{lines}\n"
        f"Add name=ANOTHER to start a new run, or {remedy}."
    )


def _code() -> str:
    """A hash of insulab's source, which tells apart checkouts that share a version number."""
    roots = (Path(import_module(f"insulab{name}").__path__[0]) for name in _PACKAGES)
    return key_of(sorted({key_of(f.read_bytes()) for root in roots for f in root.rglob("*.py")}))


def _versions() -> dict[str, str]:
    # A submitted job has insulab's code without its metadata.
    return {
        name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)
    }
