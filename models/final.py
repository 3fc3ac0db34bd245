"""The final training, as each of its workers runs it: to the last epoch, then the one test."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

import torch
from safetensors.torch import load, save
from torch import Tensor

from insulab.datasets.sample import Dataset
from insulab.models.catalog import make_task
from insulab.models.hardware import true_float32
from insulab.models.loop import Epoch, Trainer, best_epoch, copied, initial_model
from insulab.models.settings import Recipe
from insulab.models.task import Conclusion

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    """All that is needed to go on after an epoch."""

    history: list[Epoch]
    data: bytes


@dataclass(frozen=True)
class Trained:
    history: list[Epoch]
    metric: str
    weights: bytes  # of the best epoch, as safetensors
    conclusion: Conclusion


def train_and_test(
    recipe: Recipe,
    dataset: Dataset,
    start: Mapping[str, Tensor],
    checkpoint: bytes | None,
    mps: bool = False,
) -> Iterator[Checkpoint | Trained]:
    """Every worker of a team must run this to its end; the first one yields."""
    task = make_task(recipe.model, dataset)
    model = initial_model(task, recipe.seed, start)
    trainer = Trainer(task, model, recipe.train, recipe.seed, mps)
    best = _restore(trainer, checkpoint) if checkpoint else {}
    while not trainer.finished:
        if trainer.run_epoch() is best_epoch(trainer.history):
            best = trainer.weights()
        if trainer.team.rank == 0:
            yield Checkpoint(list(trainer.history), _snapshot(trainer, best))

    # In float32, so that the bundle gives the same verdicts on any machine.
    trainer.model.load_state_dict(best)
    with true_float32():
        val, test = trainer.predict("val"), trainer.predict("test")
    if trainer.team.rank == 0:
        yield Trained(trainer.history, task.metric, save(best), task.conclude(val, test))


def _snapshot(trainer: Trainer, best: Tensors) -> bytes:
    history = json.dumps([asdict(epoch) for epoch in trainer.history]).encode()
    sections = {
        "history": {"json": torch.frombuffer(bytearray(history), dtype=torch.uint8)},
        "model": trainer.weights(),
        "best": best,
    }
    for index, state in trainer.optimiser.state_dict()["state"].items():
        sections[str(index)] = copied(state)
    return save(
        {f"{s}/{name}": t for s, tensors in sections.items() for name, t in tensors.items()}
    )


def _restore(trainer: Trainer, checkpoint: bytes) -> Tensors:
    """Put the trainer back as `_snapshot` found it, and return the best weights so far."""
    sections: dict[str, Tensors] = {}
    for path, tensor in load(checkpoint).items():
        section, name = path.split("/", 1)
        sections.setdefault(section, {})[name] = tensor
    history = json.loads(sections.pop("history")["json"].numpy().tobytes())
    trainer.history = [Epoch(**epoch) for epoch in history]
    trainer.model.load_state_dict(sections.pop("model"))
    best = sections.pop("best")
    state = {int(index): tensors for index, tensors in sections.items()}
    trainer.optimiser.load_state_dict({**trainer.optimiser.state_dict(), "state": state})
    return best
