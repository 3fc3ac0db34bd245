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

STAGES = ("sweep", "evolve", "train")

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
        budgets = (study.sweep.trials, study.evolve.generations, study.train.epochs)
        return budgets[STAGES.index(stage)]

    def key(self, stage: str) -> str:
        """It changes with any winner before the stage, whose work must then be done again."""
        earlier = [self.winner(name) for name in STAGES[: STAGES.index(stage)]]
        population = self._study.evolve.population if stage == "evolve" else None
        return key_of(self._settings_key, stage, population, [w and w["key"] for w in earlier])

    def entry(self, stage: str) -> Entry:
        """Empty unless the stage has run after the present winners."""
        entry = self._entries.get(stage, {})
        return entry if entry and entry["stage_key"] == self.key(stage) else {}

    def winner(self, stage: str) -> Entry | None:
        """While a stage is being extended, the winner that it had before still stands."""
        entry = self.entry(stage)
        return entry.get("winner") or entry.get("earlier_winner")

    def is_done(self, stage: str) -> bool:
        done = self.entry(stage)["budget"] if self.entry(stage).get("winner") else 0
        return bool(done >= self.budget(stage))

    def recipe(self, stage: str) -> Recipe:
        recipe = self._study.recipe
        for winner in filter(None, map(self.winner, STAGES[: STAGES.index(stage)])):
            recipe = recipe.varied(winner["parameters"])
        return recipe

    @contextmanager
    def sitting(self, stage: str, workers: int) -> Iterator[Entry]:
        """Mark the stage as under way. The block adds its outcome to the entry."""
        entry = {
            "stage": stage,
            "stage_key": self.key(stage),
            "budget": self.budget(stage),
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

    def _write(self, entry: Entry, seconds: float = 0.0) -> None:
        entry["seconds"] = round(entry["seconds"] + seconds, 2)
        self._folder.write_json(f"{entry['stage']}.json", entry)
        self._entries[entry["stage"]] = entry
