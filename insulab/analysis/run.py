"""Open a run, on disk or S3, finished or not."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from insulab.analysis import comparison, summary
from insulab.analysis.frames import complete, to_frame
from insulab.analysis.topsis import pareto_front
from insulab.errors import InputError
from insulab.store.files import Folder, open_folder
from insulab.store.lease import holder
from insulab.store.record import read_table
from insulab.store.tables import EPOCHS, EVALUATIONS, PREDICTIONS, STAGES, Table, require_readable

if TYPE_CHECKING:
    import optuna

SPEED = "metrics.per_second"  # the column with a trial's items a second, on validation

Location = str | os.PathLike[str] | Folder
State = Literal["running", "stopped", "searched", "finished"]


def open_run(location: Location) -> Run:
    """The run at `<storage>/<name>`. Open it again to see what a running study has added."""
    return Run(location if isinstance(location, Folder) else open_folder(location))


def open_runs(*locations: Location) -> Runs:
    """Several runs, to compare."""
    if not locations:
        raise InputError("There is no run to open. Give at least one, as <storage>/<name>.")
    return Runs([open_run(location) for location in locations])


class Run:
    """A run's folder, read only. The tables leave out what was superseded or tried again."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.study: dict[str, Any] = _read_study(folder)
        self.name: str = self.study["name"]
        # Before the stages, so that a driver that ends meanwhile is not taken for a stopped one.
        driver = holder(folder)
        self._running = driver is not None and driver.alive
        self.data: dict[str, Any] = self.read_json("data.json") or {}
        self.stages: dict[str, dict[str, Any]] = {
            name: stage for name in STAGES if (stage := self.read_json(f"stages/{name}.json"))
        }
        self.compared: dict[str, Any] = self.read_json("comparison.json") or {}

    @cached_property
    def evaluations(self) -> pd.DataFrame:
        """A row for each trial, chromosome and final training."""
        return self._frame(EVALUATIONS)

    @cached_property
    def epochs(self) -> pd.DataFrame:
        """A row for each epoch of each trial, and of the final training."""
        return self._frame(EPOCHS)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The final model's verdict on each validation and test string."""
        return self._frame(PREDICTIONS)

    @cached_property
    def comparison_by_seed(self) -> pd.DataFrame:
        """The held-out metrics of each variant and seed of the last `compare`."""
        return comparison.by_seed(self.rows("compare"), self.compared.get("variants", {}))

    @property
    def comparison(self) -> pd.DataFrame:
        """A row for each variant of the last `compare`, with its means over the seeds."""
        return comparison.table(self.comparison_by_seed)

    @property
    def winner(self) -> dict[str, dict[str, Any]]:
        """The winner of each stage that has ended: its `key`, `metric`, `value`, `parameters`."""
        return {name: stage["winner"] for name, stage in self.stages.items() if stage["winner"]}

    @property
    def verdict(self) -> dict[str, Any] | None:
        """Its `reading` is better, no clear gain or worse; or None, and then it has a `reason`."""
        return self.stages["verdict"] if "verdict" in self.winner else None

    @property
    def pareto_front(self) -> pd.DataFrame:
        """The sweep's complete trials that no other beats in both score and speed, best first."""
        trials = complete(self.rows("sweep"))
        if SPEED not in trials:
            return trials.iloc[:0]
        return trials.iloc[pareto_front(trials["value"], trials[SPEED])]

    @property
    def test(self) -> dict[str, Any] | None:
        """The final model's scores on the test split, once there are any."""
        scores: dict[str, Any] | None = self.stages.get("train", {}).get("test")
        return scores

    @property
    def unit(self) -> str:
        """What the model is scored on: a `string`, or a `photo`."""
        return str(self.data.get("unit", "photo"))

    @property
    def synthetic(self) -> bool:
        return bool(self.data.get("synthetic"))

    @property
    def state(self) -> State:
        """`stopped` is inside a stage, and `searched` is after a search, with no model yet."""
        if self._running:
            return "running"
        if self.compared and not self.stages:
            planned = {key for keys in self.compared["variants"].values() for key in keys}
            return "searched" if planned <= set(self.evaluations["key"]) else "stopped"
        if not self.stages or len(self.winner) < len(self.stages):
            return "stopped"
        return "finished" if "train" in self.winner else "searched"

    def rows(self, stage: str) -> pd.DataFrame:
        """One stage's evaluations, in order."""
        return self.evaluations[self.evaluations["stage"] == stage].sort_values("number")

    def read_json(self, name: str) -> Any:
        """A JSON file of the run, or None while there is none."""
        try:
            return self.folder.read_json(name)
        except FileNotFoundError:
            return None

    def summary(self) -> str:
        """A few lines of plain text: what won, how the model scores, and what to beware of."""
        return summary.as_text(self)

    def to_json(self) -> dict[str, Any]:
        """What the summary says, as data."""
        return {
            "name": self.name,
            "location": str(self.folder),
            "state": self.state,
            "synthetic": self.synthetic,
            "stages": {
                name: stage | {"evaluations": summary.count_statuses(self.rows(name))}
                for name, stage in self.stages.items()
            },
            "comparison": json.loads(self.comparison.to_json(orient="index")),
            "verdict": self.verdict and self.verdict["reading"],
            "test": self.test,
            "notes": summary.notes(self),
        }

    def to_optuna(self) -> optuna.Study:
        """The sweep as a study in memory, for Optuna's own plots and importances."""
        from insulab.analysis.optuna_study import to_optuna  # `status` has no need of Optuna

        return to_optuna(self, self.rows("sweep"))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from insulab.analysis.pages import render

        return render("overview.html", run=self)

    def _frame(self, table: Table) -> pd.DataFrame:
        stages = filter(None, [*self.stages.values(), self.compared])
        current = pa.array([stage["stage_key"] for stage in stages], pa.string())
        rows = read_table(self.folder, table)
        wanted = pc.field("stage_key").isin(current)
        if table is not EPOCHS and (train := self.stages.get("train")):
            # Training on keeps the stage's key and its epochs, but replaces the model.
            final = pc.field("key") == (train["winner"] or {}).get("key", "")
            wanted &= (pc.field("stage_key") != train["stage_key"]) | final
        frame = to_frame(rows.filter(wanted))
        if table is EVALUATIONS and frame["attempt"].any():
            return frame.drop_duplicates(["stage_key", "key"], keep="last", ignore_index=True)
        return frame


class Runs:
    """Runs side by side, each under its name, or its location where names repeat."""

    def __init__(self, runs: list[Run]) -> None:
        distinct = len({run.name for run in runs}) == len(runs)
        self.named = {run.name if distinct else str(run.folder): run for run in runs}

    def __iter__(self) -> Iterator[Run]:
        return iter(self.named.values())

    @property
    def evaluations(self) -> pd.DataFrame:
        """The evaluations of all, with a `run` column."""
        frames = [run.evaluations.assign(run=name) for name, run in self.named.items()]
        return pd.concat(frames, ignore_index=True)

    @property
    def results(self) -> pd.DataFrame:
        """A row for each run. Scores compare only between rows with the same `data`."""
        return pd.DataFrame([_result(run) for run in self], index=list(self.named))

    @property
    def differences(self) -> pd.DataFrame:
        """The study keys that are not the same in all the runs."""
        studies = pd.json_normalize([run.study for run in self]).set_axis(list(self.named))
        differs = studies.map(repr).nunique() > 1
        return studies.loc[:, differs].drop(columns="name", errors="ignore").T

    def __repr__(self) -> str:
        return str(self.results.to_string())

    def _repr_html_(self) -> str:
        return str(self.results.to_html(na_rep=""))


def _result(run: Run) -> dict[str, Any]:
    row = {
        "state": run.state,
        "data": str(run.study["fingerprints"]["data"])[:8],
        "synthetic": run.synthetic,
        "seconds": summary.total_seconds(run),
    }
    for name, winner in run.winner.items():
        if name == "verdict":
            row["verdict"] = run.stages[name]["reading"]
        else:
            row[f"{name} {winner['metric']}"] = winner["value"]
        row |= winner["parameters"] or {}
    if run.test:
        metric = run.test["metric"]
        low, high = run.test["intervals"][metric]
        row |= {f"test {metric}": run.test[metric], "low": low, "high": high}
    return row


def _read_study(folder: Folder) -> dict[str, Any]:
    try:
        study = yaml.safe_load(folder.read("study.yaml"))
    except FileNotFoundError:
        raise InputError(
            f"{folder} is not a run: it has no study.yaml. "
            "Give a run's folder, <storage>/<name>, such as runs/demo."
        ) from None
    except yaml.YAMLError:
        study = None
    if not isinstance(study, dict) or not {"name", "fingerprints"} <= study.keys():
        raise InputError(
            f"{folder / 'study.yaml'} is damaged, or was not written by a run. "
            "Restore it from a copy, or give a run's folder, <storage>/<name>."
        )
    with folder.naming_damage("study.yaml", KeyError, TypeError):
        require_readable(folder / "study.yaml", study["fingerprints"]["format"])
    return study
