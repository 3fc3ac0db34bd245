"""How many workers of what size a stage gets, and the wait until there is room for them."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import ray
from ray._private.state import state
from ray.util.placement_group import placement_group, remove_placement_group

from insulab.cluster.settings import Resources
from insulab.errors import InputError, InsulabError
from insulab.progress import say

Node = Mapping[str, float]
Kinds = Sequence[tuple[Node, float]]  # of node, each with how many there are

_REMIND_SECONDS = 20


@dataclass(frozen=True)
class Crew:
    """Equal workers."""

    workers: int
    cpus: int
    gpus: float
    patience: float = field(default=15, compare=False)  # minutes to wait for room

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus, **({"GPU": self.gpus} if self.gpus else {})}

    def fitting(self, node: Node) -> int:
        """How many such workers the node holds."""
        return min(int(node.get(name, 0) / need + 1e-9) for name, need in self.bundle.items())

    def __str__(self) -> str:
        return f"{self.workers} x ({self.cpus} CPU, {self.gpus:g} GPU)"


@dataclass(frozen=True)
class Nodes:
    """What crews are sized for."""

    present: Kinds
    possible: Kinds  # once an autoscaler has done its best

    @classmethod
    def of_ray(cls) -> Self:
        present = [(node["Resources"], 1.0) for node in ray.nodes() if node["Alive"]]
        config = state.get_cluster_config()
        possible = [
            (dict(group.resources), math.inf if group.max_count < 0 else group.max_count)
            for group in (config.node_group_configs if config else [])
            if group.max_count
        ]
        return cls(present, possible or present)

    @classmethod
    def like(cls, node: Node) -> Self:
        """This one, and as many more of its kind as are asked for."""
        return cls([(node, 1)], [(node, math.inf)])


def search_crew(resources: Resources, jobs: float = math.inf, nodes: Nodes | None = None) -> Crew:
    """By default a worker for each GPU, or else for each core; never more than there are jobs."""
    nodes = nodes or Nodes.of_ray()
    crew = _crew(resources, resources.workers, _gpus(resources, nodes), nodes)
    return crew if crew.workers <= jobs else _crew(resources, int(jobs), crew.gpus, nodes)


def training_crew(resources: Resources, workers: int | None, nodes: Nodes | None = None) -> Crew:
    """By default a worker for each GPU, or else a single one. DDP cannot share a GPU."""
    nodes = nodes or Nodes.of_ray()
    gpus = math.ceil(_gpus(resources, nodes))
    return _crew(resources, workers or (None if gpus else 1), gpus, nodes)


class Patience:
    """Makes a wait for workers visible, and ends it after the crew's time limit."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self.reset()

    def reset(self) -> None:
        """Call this whenever there is a worker."""
        self._since = self._reminded = time.monotonic()

    def wait(self) -> None:
        """Call this now and then while there is none."""
        crew, now = self._crew, time.monotonic()
        if now - self._since >= 60 * crew.patience:
            raise InsulabError(
                f"No room for {crew} after {crew.patience:g} min; {_free()}. Ask for fewer "
                "workers, or raise resources.wait_minutes. The same command resumes the run."
            )
        if now - self._reminded >= _REMIND_SECONDS:
            self._reminded, waited = now, f"{now - self._since:.0f} s of {crew.patience:g} min"
            say(f"Waiting for workers of {crew}: {_free()} ({waited})")


def await_room(crew: Crew) -> None:
    """Return when the whole crew can start. The pending request is what an autoscaler acts on."""
    request, patience = placement_group([crew.bundle] * crew.workers), Patience(crew)
    try:
        while not request.wait(1):
            patience.wait()
    finally:
        remove_placement_group(request)


def _free() -> str:
    return f"{_amounts([(ray.available_resources(), 1)])} are free"


def _gpus(resources: Resources, cluster: Nodes) -> float:
    if resources.gpus is not None:
        return resources.gpus
    return 1 if any(node.get("GPU") for node, _ in cluster.possible) else 0


def _crew(resources: Resources, workers: int | None, gpus: float, cluster: Nodes) -> Crew:
    def room(size: int, nodes: Kinds) -> float:
        return sum(count * n for node, count in nodes if (n := Crew(1, size, gpus).fitting(node)))

    cpus, present, possible = resources.cpus, cluster.present, cluster.possible
    # Where no node has room yet, as on a head whose GPU nodes are still to come, ask for one.
    kinds = [(node, 1.0) for node, _ in possible]
    workers = workers or max(1, int(room(cpus or 1, present) or room(cpus or 1, kinds)))
    if cpus is None:
        # The most that each can have; when nodes are still to come, without asking for extra ones.
        nodes = present if room(1, present) >= workers else kinds
        wanted = min(workers, max(1, room(1, nodes)))
        largest = int(max(node.get("CPU", 0) for node, _ in nodes))
        cpus = next((size for size in range(largest, 1, -1) if room(size, nodes) >= wanted), 1)
        if room(cpus, possible) < workers:
            cpus = 1
    crew = Crew(workers, cpus, gpus, resources.wait_minutes)
    if (most := room(cpus, possible)) < workers:
        raise InputError(
            f"The study asks for workers of {crew}, {workers * cpus} CPU and {workers * gpus:g} "
            f"GPU in all, but the cluster can give at most {_amounts(possible)}: room for {most:g} "
            "of them. Lower resources.workers, train.workers, resources.cpus or resources.gpus."
        )
    return crew


def _amounts(nodes: Kinds) -> str:
    totals = {
        name: sum(node[name] * count for node, count in nodes if node.get(name))
        for name in ("CPU", "GPU")
    }
    return " and ".join(f"{amount:g} {name}" for name, amount in totals.items())
