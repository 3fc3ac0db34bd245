"""The workers that each stage of a study gets."""

import math

from insulab.cluster.capacity import Crew, Nodes, search_crew, training_crew
from insulab.schema import Study


def crew_for(study: Study, stage: str, nodes: Nodes | None = None) -> Crew:
    """By default on Ray's nodes as they are now. Few trainings share out all the cores."""
    if stage == "train":
        return training_crew(study.resources, study.train.workers, nodes)
    jobs = {"sweep": study.sweep.trials, "verdict": verdict_trainings(study)}
    return search_crew(study.resources, jobs.get(stage) or math.inf, nodes)


def verdict_trainings(study: Study) -> int:
    """At most: the defaults and each finalist, on each seed."""
    finalists = 1 if study.sweep.speed_weight else study.verdict.finalists
    return study.verdict.seeds * min(1 + finalists, study.sweep.trials)
