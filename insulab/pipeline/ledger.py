"""Which stages have run, and what they hand on: the files in a run's `stages` folder."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from insulab.errors import InsulabError
from insulab.models.settings import Recipe
from insulab.schema import Study
from insulab.store.files import Folder
from insulab.store.keys import key_of
from insulab.store.tables import STAGES

Entry = dict[str, Any]


class Ledger:
    def __init__(self, study: Study, run: Folder, settings_key: str) -> None:
        self._study, self._settings_key = study, settings_key
        self._folder = run / "stages"
        stored = {entry.name for entry in self._folder.list()}
        self._entries: dict[str, Entry] = {
            name: self._folder.read_json(f"{name}.json")
            for name in STAGES
            if f"{name}.json" in stored
        }

    def budget(self, stage: str) -> int:
        study = self._study
        seeds = study.verdict.seeds if self.entry("sweep").get("winner") else 0
        budgets = (study.sweep.trials, seeds, study.evolve.generations, study.train.epochs)
        return budgets[STAGES.index(stage)]

    def limits(self, stage: str) -> list[float | None]:
        """What else may end the stage. When one changes, there may be more to do."""
        sweep, evolve = self._study.sweep, self._study.evolve
        swept = self.entry("sweep")  # a longer sweep may have other finalists
        limits: dict[str, list[float | None]] = {
            "sweep": [sweep.minutes, sweep.gpu_hours],
            "verdict": [swept.get("budget"), *swept.get("limits", ())],
            "evolve": [evolve.minutes, evolve.stall],
        }
        return limits.get(stage, [])

    def key(self, stage: str) -> str:
        """It changes with any winner before the stage, whose work must then be done again."""
        earlier = [winner and winner["key"] for winner in self._winners_before(stage)]
        population = self._study.evolve.population if stage == "evolve" else None
        return key_of(self._settings_key, stage, population, earlier)

    def entry(self, stage: str) -> Entry:
        """Empty unless the stage has run after the present winners."""
        entry = self._entries.get(stage, {})
        return entry if entry and entry["stage_key"] == self.key(stage) else {}

    def winner(self, stage: str) -> Entry | None:
        """While a stage is being extended, the winner that it had before still stands."""
        entry = self.entry(stage)
        return entry.get("winner") or entry.get("earlier_winner")

    def is_done(self, stage: str) -> bool:
        entry, budget = self.entry(stage), self.budget(stage)
        if not budget or not entry.get("winner") or entry.get("try_again"):
            return not budget
        return bool(entry["budget"] >= budget and entry["limits"] == self.limits(stage))

    def recipe(self, stage: str) -> Recipe:
        recipe = self._study.recipe
        for winner in filter(None, self._winners_before(stage)):
            recipe = recipe.varied(winner["parameters"])
        return recipe

    @contextmanager
    def sitting(self, stage: str, workers: int) -> Iterator[Entry]:
        """Mark the stage as under way. The block adds its outcome to the entry."""
        entry = {
            "stage": stage,
            "stage_key": self.key(stage),
            "budget": self.budget(stage),
            "limits": self.limits(stage),
            "seconds": self.entry(stage).get("seconds", 0.0),
            "workers": workers,
            "winner": None,
            "earlier_winner": self.winner(stage),
            "default_value": None,
        }
        self._write(entry)
        started = time.monotonic()
        try:
            yield entry
        except KeyboardInterrupt:
            with suppress(InsulabError):
                self._write(entry, time.monotonic() - started)
            raise
        self._write(entry, time.monotonic() - started)
        for name in [name for name in self._entries if not self.entry(name)]:
            self._folder.delete(f"{name}.json")
            del self._entries[name]

    def _winners_before(self, stage: str) -> list[Entry | None]:
        winners = {name: self.winner(name) for name in STAGES[: STAGES.index(stage)]}
        if judged := winners.pop("verdict", None):  # it names a trial, to take the winner's place
            winners["sweep"] = judged
        return list(winners.values())

    def _write(self, entry: Entry, seconds: float = 0.0) -> None:
        entry["seconds"] = round(entry["seconds"] + seconds, 2)
        self._folder.write_json(f"{entry['stage']}.json", entry)
        self._entries[entry["stage"]] = entry
