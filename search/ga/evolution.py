"""GA-GD from start to winner, on any workers."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np

from insulab.datasets.sample import Split
from insulab.models.task import HasAnchors
from insulab.progress import bar
from insulab.search.ga import finalists
from insulab.search.ga.course import Examiner, Job, plan_course
from insulab.search.ga.genome import diversity
from insulab.search.ga.heads import FeatureMaker, Features, HeadFitness
from insulab.search.ga.judge import Books, Judge
from insulab.search.ga.layout import Layout
from insulab.search.ga.population import Individual, Population
from insulab.search.ga.settings import EvolveSettings
from insulab.search.ga.subject import Subject
from insulab.search.ga.whole import OverlapFitness, WholeFitness
from insulab.search.stage import Row
from insulab.search.standings import as_winner

# Never taken from the number of workers: a batch's size can change a loss's last digits.
_CHROMOSOMES_IN_A_JOB, _BITS_IN_A_JOB = 32, 2**24
_EXAMPLES_IN_A_JOB = 32
_ENOUGH_COVERAGE = 0.85  # of the best so far
_HOPELESS = 0.75  # the quantile of earlier chromosomes' losses after their first steps
_BOXES_SHOWN = 400


class Workers(Protocol):
    """As `cluster.pool.Pool`."""

    def share(self, make: Callable[[], Callable[[Any], Any]]) -> Any: ...

    def run(
        self, make: Any, jobs: Iterable[Any], *, survive: bool = False
    ) -> Iterator[tuple[int, Any]]: ...


class Evolution:
    def __init__(
        self, subject: Subject, settings: EvolveSettings, workers: Workers, books: Books
    ) -> None:
        self._subject, self._settings, self._workers = subject, settings, workers
        self.layout = layout = Layout(subject, settings)
        in_a_job = min(_CHROMOSOMES_IN_A_JOB, settings.population // 2)
        in_a_job = min(in_a_job, _BITS_IN_A_JOB // layout.genome.bits) * (layout.path != "whole")
        run = partial(workers.run, workers.share(self._examiner()), survive=True)
        metric = "training_misfit" if layout.path == "overlap" else "loss"
        self.judge = Judge(books, layout.genome, run, metric, max(1, in_a_job))

    def run(self) -> Row:
        """Evaluates only what the record lacks, and gives the stage's outcome."""
        reason = self.breed()
        rows = list(self.judge.met.values())
        best, remarks = finalists.bred(rows)[0], [reason] if reason else []
        if self.layout.longer:
            short = finalists.choose(rows, self._settings.finalists)
            long = self.judge.examine_longer(short, Job([], self.layout.longer))
            winner = finalists.bred(long)[0]
            best = short[long.index(winner)]
            remarks += finalists.remarks(short, long, winner)
        self._keep_anchors(best)
        return {
            "winner": as_winner(best),
            "default_value": rows[0]["value"],
            "remarks": remarks,
        }

    def breed(self) -> str | None:
        """Run the generations. Returns why they ended early, if they did."""
        layout, settings, judge = self.layout, self._settings, self.judge
        rng, control = (np.random.default_rng([self._subject.recipe.seed, n]) for n in (1, 2))
        newcomers = (layout.newcomer(rng) for _ in range(settings.population - len(layout.starts)))
        population = Population(layout.genome, [*layout.starts, *newcomers], settings, rng)
        roles = {Individual(chromosome).digest: role for chromosome, role in layout.starts.items()}
        with bar("evolve", settings.generations) as progress:
            for generation in range(settings.generations):
                members, before = population.members, judge.evaluated
                fresh = {one.digest: one for one in members if one.digest not in judge.met}
                entrants = [(one, roles.get(digest, "search")) for digest, one in fresh.items()]
                if settings.random_control:
                    entrants += [(Individual(layout.newcomer(control)), "random") for _ in fresh]
                spread = {"diversity": diversity([one.chromosome for one in members])}
                judge.examine(generation, entrants, self._terms(), spread)
                del entrants  # chromosomes may be large

                losses = {one.digest: judge.met[one.digest]["value"] for one in members}
                best = min(loss for loss in losses.values() if loss is not None)
                progress.advance(note=f"{judge.evaluated - before} evaluated, best {best:.4f}")
                if reason := self._why_stop(generation):
                    return f"stopped after {generation + 1} generations: {reason}"
                population.advance(losses, judge.trained(members) if settings.write_back else {})
        return None

    def _terms(self) -> Job:
        """Bars come from earlier generations alone, so they are the same on any workers."""
        terms = Job([], self.layout.steps, self._settings.write_back)
        if self.layout.path != "whole":
            return terms
        earlier = [row["metrics"] for row in finalists.bred(self.judge.met.values())]
        coverages = [own["coverage"] for own in earlier if "coverage" in own]
        if not earlier and self.layout.anchors:  # the default start must always be trained
            coverages = [self._coverage(self.layout.default)]
        early = [own["early"] for own in earlier if "early" in own]
        worst = float(np.quantile(early, _HOPELESS)) if early else math.inf
        return terms._replace(
            # Always: anchors that match little have little to get wrong, and so a low loss.
            least_coverage=_ENOUGH_COVERAGE * max(coverages, default=0),
            worst_early=worst if self._settings.prune else None,
        )

    def _why_stop(self, generation: int) -> str | None:
        """By what is recorded, so that a replay stops where the first sitting did."""
        minutes, stall, rows = self._settings.minutes, self._settings.stall, self.judge.met.values()
        if minutes and sum(row.get("seconds") or 0 for row in rows) > 60 * minutes:
            return f"the workers had spent {minutes:g} min"
        if stall and generation - finalists.bred(rows)[0]["generation"] >= stall:
            return f"no new best in the last {stall}"
        return None

    def _examiner(self) -> Callable[[], Examiner]:
        subject, layout = self._subject, self.layout
        if layout.path == "overlap":
            return partial(Examiner, OverlapFitness, subject, layout.genome)
        plan = partial(plan_course, layout.task, subject.recipe, max(layout.steps, layout.longer))
        if layout.path == "whole":
            course = plan(layout.examples, 4 * subject.recipe.train.batch_size)  # with no gradient
            return partial(Examiner, WholeFitness, subject, layout.genome, course)
        course = plan(layout.examples, _EXAMPLES_IN_A_JOB)
        jobs: list[tuple[Split, list[int]]] = [("train", part) for part in course.minibatches]
        jobs += [("val", part) for part in course.validation]
        done = dict(self._workers.run(self._workers.share(partial(FeatureMaker, subject)), jobs))
        parts, steps = [done[place] for place in range(len(jobs))], len(course.minibatches)
        validation = tuple(map(np.concatenate, zip(*parts[steps:], strict=True)))
        features = Features(parts[:steps], validation)
        return partial(Examiner, HeadFitness, subject, layout.genome, features)

    def _coverage(self, chromosome: bytes) -> float:
        task, name = self.layout.task, self.layout.anchors
        assert isinstance(task, HasAnchors) and name  # noqa: PT018
        return task.coverage(self.layout.genome.genes(chromosome).state[name])

    def _keep_anchors(self, best: Row) -> None:
        """For the report, which reads no chromosome."""
        task, name = self.layout.task, self.layout.anchors
        if not name or not isinstance(task, HasAnchors):
            return
        winner = self.judge.genomes.read(best["generation"], {best["key"]})[best["key"]]
        sets = {role: chromosome for chromosome, role in self.layout.starts.items()}
        shown = {
            role: {
                "anchors": self.layout.genome.genes(chromosome).state[name].tolist(),
                "coverage": self._coverage(chromosome),
            }
            for role, chromosome in {**sets, "evolved": winner}.items()
        }
        boxes = task.labelled_boxes[:_BOXES_SHOWN].tolist()
        self.judge.genomes.folder.write_json("anchors.json", {"labels": boxes, "sets": shown})
