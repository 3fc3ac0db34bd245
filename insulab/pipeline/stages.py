"""Running the stages that have work left, on Ray."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import dropwhile
from typing import Any

from torch import Tensor

from insulab.cluster.capacity import Crew, await_room, search_crew
from insulab.datasets.sample import Dataset
from insulab.models.settings import Recipe
from insulab.pipeline.crews import crew_for
from insulab.pipeline.ledger import Ledger
from insulab.progress import say
from insulab.schema import Study
from insulab.search.compare import compare, entrants
from insulab.search.ga.genomes import stored_start
from insulab.search.jury import Jury, set_aside
from insulab.search.stage import Row, Stage, latest
from insulab.search.verdict import verdict
from insulab.store.files import Folder
from insulab.store.keys import key_of
from insulab.store.record import Record
from insulab.store.tables import EVALUATIONS, STAGES


@dataclass(frozen=True)
class Stages:
    study: Study
    folder: Folder
    dataset: Dataset
    fingerprints: dict[str, Any]
    ledger: Ledger
    record: Record

    def run(self, names: Sequence[str]) -> None:
        chain = [name for name in STAGES if name in names]
        for name in dropwhile(self.ledger.is_done, chain):
            crew_for(self.study, name)  # what cannot finish should fail now, not after the sweep
        if "compare" in names:
            self._compare()
        for name in chain:
            if not self.ledger.is_done(name):
                self._run(name)

    def _run(self, name: str) -> None:
        for earlier in STAGES[: STAGES.index(name)]:
            if self.ledger.budget(earlier) and not self.ledger.winner(earlier):
                say(f"The {earlier} stage has no winner yet, so {name} starts from the defaults.")
        crew = self._ready(name)
        stage = self._stage(name, self.ledger.key(name), self.ledger.recipe(name), crew)
        with self.ledger.sitting(name, crew.workers) as entry:
            outcome = self._work(stage)
            self.record.flush()  # a stage is not over until its rows are stored
            entry.update(outcome)

    def _compare(self) -> None:
        """It stands beside the chain: it takes no winner, and hands none on."""
        settings, recipe = self.study.compare, self.study.recipe
        key = key_of(self.fingerprints["settings"], "compare")
        field = entrants(key, recipe, settings)
        variants = {name: [e.key for e in field if e.name == name] for name in settings.variants}
        folder, name = self.folder, "comparison.json"
        spent = folder.read_json(name)["seconds"] if folder.exists(name) else 0
        plan = {"stage_key": key, "folds": settings.folds, "variants": variants, "seconds": spent}
        folder.write_json(name, plan)
        await_room(crew := search_crew(self.study.resources, jobs=len(field)))
        started = time.monotonic()
        compare(self._stage("compare", key, recipe, crew), settings)
        folder.write_json(name, plan | {"seconds": round(spent + time.monotonic() - started, 2)})

    def _stage(self, name: str, key: str, recipe: Recipe, crew: Crew) -> Stage:
        dataset = self.dataset if name == "train" else self.dataset.only(["train", "val"])
        if name == "sweep":
            dataset = self._jury.searched
        return Stage(name, key, recipe, dataset, crew, self.folder, self.record)

    def _work(self, stage: Stage) -> Row:
        """Each stage's libraries take a second to import, so a command imports only its own."""
        if stage.name == "sweep":
            from insulab.search.sweep import sweep

            return sweep(stage, self.study.sweep)
        if stage.name == "verdict":
            trials = latest(self.record.rows(EVALUATIONS, stage_key=self.ledger.key("sweep")))
            return verdict(stage, self.study.verdict, self.study.sweep, trials, self._jury)
        if stage.name == "evolve":
            from insulab.search.ga.evolve import evolve

            return evolve(stage, self.study.evolve)

        from insulab.pipeline.train import publish, train

        start, mps = self._evolved_start(), self.study.resources.gpus is None
        trained = train(stage, start, partial(self._ready, "train"), mps)
        provenance = {"run": self.study.name, "fingerprints": self.fingerprints}
        return publish(stage, trained, self.study.data, provenance)

    @cached_property
    def _jury(self) -> Jury:
        return set_aside(self.dataset, self.study.recipe, self.study.verdict)

    def _evolved_start(self) -> dict[str, Tensor]:
        if not (winner := self.ledger.winner("evolve")):
            return {}
        [evaluation] = self.record.rows(EVALUATIONS, key=winner["key"])
        return stored_start(self.folder, evaluation)

    def _ready(self, name: str) -> Crew:
        """Sized anew each time: nodes come and go."""
        await_room(crew := crew_for(self.study, name))
        return crew
