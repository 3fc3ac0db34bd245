"""Which genes a study asks for, and the chromosomes that a search starts from."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Literal

import torch
from numpy.random import Generator
from torch import Tensor, nn

from insulab.datasets.sample import Dataset
from insulab.errors import InputError
from insulab.models.loop import initial_model
from insulab.models.ops.boxes import lengthwise
from insulab.models.settings import Recipe
from insulab.models.task import HasAnchors, HasHead, Task
from insulab.search.ga.genome import Genes, Genome, Segment
from insulab.search.ga.genomes import individual
from insulab.search.ga.settings import EvolveSettings, Layer
from insulab.search.ga.subject import Subject

MAX_BITS = 100_000_000

_STEPS = 10
_EXAMPLES = 1024  # of validation, where only heads train
_SIDES = (3.0, 1024.0)  # of an anchor, in pixels
_CONSTANT = 0.1  # stands for the spread of weights that are all alike


def check_genome(recipe: Recipe, dataset: Dataset, settings: EvolveSettings) -> None:
    """Raises InputError if this evolution cannot be run."""
    Layout(Subject.of(recipe, dataset), settings)


class Layout:
    def __init__(self, subject: Subject, settings: EvolveSettings) -> None:
        self.task, recipe = subject.task(), subject.recipe
        model = initial_model(self.task, recipe.seed)
        state = model.state_dict()
        layers = _layers(self.task, model, settings)
        other = initial_model(self.task, recipe.seed + 1).state_dict() if layers else {}
        weights, centres = _weight_segments(layers, state, other, settings)

        self.anchors = self.task.anchors if isinstance(self.task, HasAnchors) else None
        self.anchors = self.anchors if settings.anchors else None
        anchors = _anchor_segments(self.anchors, state, settings.bits)
        for key in settings.settings:
            _require_learning_setting(subject, key, settings)
        learning = (
            Segment(key, (1,), span.low, span.high, span.bits, span.log, "setting")
            for key, span in settings.settings.items()
        )
        self.genome = Genome((*weights, *anchors, *learning), centres)
        _require_a_size(self.genome)

        trains = bool(layers or settings.settings)
        self.steps = settings.steps if settings.steps is not None else _STEPS * trains
        if settings.settings and not self.steps:
            raise InputError("evolve.settings needs gradient steps. Raise evolve.steps.")
        self.path: Literal["overlap", "heads", "whole"] = "whole"
        if not trains and not self.steps:
            self.path = "overlap"
        elif len(weights) == len(self.genome.segments) and _is_head(self.task, model, layers):
            self.path = "heads"
        self.longer = self.steps * settings.longer if settings.finalists else 0  # finalists' steps
        seen = recipe.train.batch_size * max(4, self.steps)
        self.examples = settings.examples or (_EXAMPLES if self.path == "heads" else seen)

        own = {key: torch.tensor([recipe.get(key)]) for key in settings.settings}
        self.default = self._encode({**state, **own})
        self.starts = {self.default: "default"}  # with their roles
        if self.anchors and isinstance(self.task, HasAnchors):
            fitted = self.task.fitted_anchors(len(state[self.anchors]))
            self.starts.setdefault(self._encode({self.anchors: fitted}, self.default), "kmeans")
        if settings.start_from:
            self.starts.setdefault(self._adopt(individual(settings.start_from)), "given")

    def newcomer(self, rng: Generator) -> bytes:
        """Weights as large as the default ones, and anchors shaped like some labelled boxes."""
        chromosome = self.genome.random(rng)
        if not self.anchors or not isinstance(self.task, HasAnchors):
            return chromosome
        count = next(s.shape[0] for s in self.genome.segments if s.role == "anchors")
        boxes = self.task.labelled_boxes[rng.integers(len(self.task.labelled_boxes), size=count)]
        boxes[:, :2] = 0
        by_size = boxes[boxes[:, 2:4].prod(1).argsort(stable=True)]  # so that parents line up
        return self._encode({self.anchors: by_size}, chromosome)

    def _encode(self, values: Mapping[str, Tensor], rest: bytes | None = None) -> bytes:
        if self.anchors and self.anchors in values:
            values = {**values, self.anchors: lengthwise(values[self.anchors])}
        return self.genome.encode(values, rest)

    def _adopt(self, genes: Genes) -> bytes:
        ours = self.genome.decode([self.default])
        theirs = genes.state | {key: torch.tensor([v]) for key, v in genes.settings.items()}
        if not (shared := [name for name in theirs if name in ours]):
            raise InputError("evolve.start_from has only genes that this study does not evolve.")
        for name in shared:
            if theirs[name].shape != ours[name].shape[1:]:
                raise InputError(
                    f"evolve.start_from has {name} shaped {tuple(theirs[name].shape)}, and this "
                    f"model's is {tuple(ours[name].shape[1:])}. Use a run of the same model."
                )
        return self._encode({name: theirs[name] for name in shared}, self.default)


def _layers(task: Task, model: nn.Module, settings: EvolveSettings) -> dict[str, Layer]:
    """Each parameter that evolves, with the entry of `evolve.layers` that names it."""
    wanted = settings.layers
    if wanted is None:
        wanted = (task.head,) if isinstance(task, HasHead) else ()
    names = [name for name, _ in model.named_parameters()]
    found: dict[str, Layer] = {}
    for entry in wanted:
        layer = Layer(name=entry) if isinstance(entry, str) else entry
        own = [name for name in names if _lies_in(name, layer.name)]
        if not own:
            known = [*names, *(name for name, _ in model.named_modules())]
            nearest = difflib.get_close_matches(layer.name, known, 1, 0)[0]
            raise InputError(
                f"evolve.layers: the model has no weights under '{layer.name}'. "
                f"Did you mean '{nearest}'?"
            )
        found |= dict.fromkeys(own, layer)
    return {name: found[name] for name in names if name in found}


def _lies_in(name: str, module: str) -> bool:
    return not module or f"{name}.".startswith(f"{module}.")


def _is_head(task: Task, model: nn.Module, layers: Mapping[str, Layer]) -> bool:
    if not isinstance(task, HasHead):
        return False
    return list(layers) == [n for n, _ in model.named_parameters() if _lies_in(n, task.head)]


def _weight_segments(
    layers: Mapping[str, Layer],
    state: Mapping[str, Tensor],
    other: Mapping[str, Tensor],
    settings: EvolveSettings,
) -> tuple[list[Segment], dict[str, Tensor]]:
    """What is the same under `other` seed is pretrained or constant, and gets offsets."""
    drawn = {name for name in other if not torch.equal(state[name], other[name])}
    segments, centres = [], {}
    for name, layer in layers.items():
        owner, weights = name.rpartition(".")[0], state[name]
        if siblings := [state[n] for n in drawn if n.rpartition(".")[0] == owner]:
            reach = layer.reach or settings.reach
            limit, spread = reach * max(float(own.abs().max()) for own in siblings), 1 / reach
        else:
            limit = (layer.reach or settings.nudge) * (
                float(weights.std(correction=0)) or _CONSTANT
            )
            spread = 1
        if name not in drawn:
            centres[name] = weights.clone()
        limit = float(f"{limit:.4g}")  # another machine's last digit must change nothing
        shape, bits = tuple(weights.shape), layer.bits or settings.bits
        segments.append(Segment(name, shape or (1,), -limit, limit, bits, spread=spread))
    return segments, centres


def _anchor_segments(name: str | None, state: Mapping[str, Tensor], bits: int) -> Iterator[Segment]:
    if name:
        count, sides = len(state[name]), state[name][:, 2:4]
        low, high = min(_SIDES[0], float(sides.min())), max(_SIDES[1], float(sides.max()))
        yield Segment(name, (count, 2), -0.5, 0.5, bits, role="anchors")
        yield Segment(name, (count, 2), low, high, bits, log=True, role="anchors")
        yield Segment(name, (count, 1), -90, 90, bits, role="anchors")


def _require_learning_setting(subject: Subject, key: str, settings: EvolveSettings) -> None:
    """Every chromosome must meet the same minibatches."""
    if not key.startswith("model."):
        return
    span = settings.settings[key]
    low, high = (subject.make(subject.recipe.varied({key: v}).model) for v in (span.low, span.high))
    first = range(min(8, low.size("train")))
    if low.size("train") != high.size("train") or not all(
        map(torch.equal, low.batch("train", first, [0]), high.batch("train", first, [0]))
    ):
        raise InputError(f"evolve.settings: {key} changes the examples. Put it in sweep.space.")


def _require_a_size(genome: Genome) -> None:
    if not genome.bits:
        raise InputError(
            "There is nothing to evolve. Name layers in evolve.layers or learning settings in "
            "evolve.settings, or set evolve.generations=0."
        )
    if genome.bits > MAX_BITS:
        raise InputError(
            f"evolve.layers would make chromosomes of {genome.bits:,} bits, and the limit is "
            f"{MAX_BITS:,}. Name fewer layers."
        )
