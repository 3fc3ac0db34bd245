"""Gives each chromosome its loss: from the record if it is there, else from the workers."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from insulab.errors import InsulabError
from insulab.search.ga.course import Job, chunks, failure
from insulab.search.ga.genome import Genome
from insulab.search.ga.genomes import Genomes
from insulab.search.ga.population import Individual
from insulab.search.stage import Row
from insulab.store.files import Folder
from insulab.store.keys import key_of
from insulab.store.record import Record
from insulab.store.tables import EVALUATIONS

Runner = Callable[[Iterable[Job]], Iterator[tuple[int, list[Row] | None]]]

SHORT, LONG = "evolve", "evolve-final"  # the `stage` of their rows


class Books(NamedTuple):
    """Where an evolution is written down."""

    run: Folder
    record: Record
    stage_key: str


class Judge:
    def __init__(
        self, books: Books, genome: Genome, run: Runner, metric: str, in_a_job: int
    ) -> None:
        self._books, self._genome, self._run = books, genome, run
        self._metric, self._in_a_job = metric, in_a_job
        self.genomes = Genomes(books.run, books.stage_key)
        self.genomes.write_genome(genome)
        stored = books.record.rows(EVALUATIONS, stage_key=books.stage_key)
        self._recorded = {row["key"]: row for row in stored}
        self.met: dict[str, Row] = {}  # by digest: every short run so far in this sitting's replay
        self.evaluated = 0  # how many of them the record lacked

    def examine(
        self,
        generation: int,
        entrants: Sequence[tuple[Individual, str]],
        terms: Job,
        metrics: Mapping[str, float],
    ) -> None:
        """Short runs of individuals that are new, each given with its role."""
        rows: dict[str, Row] = {}
        chromosomes: dict[str, bytes] = {}
        for one, role in entrants:
            if one.digest not in self.met and one.digest not in rows:
                row: Row = {
                    "stage": SHORT,
                    "key": key_of(self._books.stage_key, one.digest),
                    "number": len(self.met) + len(rows),
                    "role": role,
                    "metrics": {} if role == "random" else dict(metrics),
                    "generation": generation,
                    "parents": [self.met[parent]["key"] for parent in one.parents],
                    "parameters": json.dumps(self._genome.settings(one.chromosome)),
                }
                rows[one.digest], chromosomes[row["key"]] = row, one.chromosome
        if not chromosomes.keys() <= self._recorded.keys():
            self.genomes.write(generation, chromosomes)  # first, so that every row can be decoded
        self._settle(list(rows.values()), chromosomes, terms, f"generation {generation}")
        self.met |= {digest: self._recorded[row["key"]] for digest, row in rows.items()}

    def trained(self, members: Sequence[Individual]) -> dict[str, bytes]:
        """By digest, the chromosomes as their short runs left them."""
        rows = {one.digest: self.met[one.digest] for one in members}
        done = {digest: row for digest, row in rows.items() if row["status"] == "complete"}
        stored = self._read(done.values(), ".trained")
        return {digest: stored[f"{row['key']}.trained"] for digest, row in done.items()}

    def examine_longer(self, finalists: Sequence[Row], terms: Job) -> list[Row]:
        """A row for the long run of each."""
        stored, kept = self._read(finalists), ("number", "role", "generation", "parameters")
        rows: list[Row] = [
            {name: row[name] for name in kept}
            | {
                "stage": LONG,
                "key": key_of(row["key"], LONG),
                "parents": [row["key"]],
                "metrics": {},
            }
            for row in finalists
        ]
        chromosomes = {row["key"]: stored[row["parents"][0]] for row in rows}
        self._settle(rows, chromosomes, terms, "the finalists")
        return [self._recorded[row["key"]] for row in rows]

    def _read(self, rows: Iterable[Row], suffix: str = "") -> dict[str, bytes]:
        wanted: dict[int, set[str]] = {}
        for row in rows:
            wanted.setdefault(row["generation"], set()).add(row["key"] + suffix)
        parts = (self.genomes.read(generation, keys) for generation, keys in wanted.items())
        return {key: chromosome for part in parts for key, chromosome in part.items()}

    def _settle(
        self, rows: list[Row], chromosomes: Mapping[str, bytes], terms: Job, who: str
    ) -> None:
        # Jobs are cut before the known ones are dropped, so that resuming leaves them as they were.
        jobs = chunks(rows, self._in_a_job)
        jobs = [new for job in jobs if (new := [r for r in job if r["key"] not in self._recorded])]
        bred = [row["key"] for row in rows if row["role"] != "random"]
        held: list[Row] = []
        work = (terms._replace(chromosomes=[chromosomes[r["key"]] for r in job]) for job in jobs)
        for place, results in self._run(work):
            lost = [failure("its worker died again and again")] * len(jobs[place])
            held += self._joined(jobs[place], results or lost)
            self._recorded.update((row["key"], row) for row in held)
            # Failures wait for a success. If all fail, the machine is the likely cause, and a
            # record of that would stop every later attempt too.
            if not bred or any(not self._recorded[k]["error"] for k in bred if k in self._recorded):
                self._books.record.add(EVALUATIONS, held)
                held = []
        if bred and all(self._recorded[key]["error"] for key in bred):
            raise InsulabError(f"All of {who} failed, with {self._recorded[bred[0]]['error']}")
        self.evaluated += sum(map(len, jobs))

    def _joined(self, rows: list[Row], results: list[Row]) -> list[Row]:
        shared = {"stage_key": self._books.stage_key, "metric": self._metric, "goal": "min"}
        joined: list[Row] = []
        trained = {}
        for row, result in zip(rows, results, strict=True):
            joined.append(shared | row | result | {"metrics": row["metrics"] | result["metrics"]})
            if (chromosome := joined[-1].pop("trained", None)) and row["role"] != "random":
                trained[f"{row['key']}.trained"] = chromosome
        self.genomes.write(rows[0]["generation"], trained)
        return joined
