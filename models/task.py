"""What the training loop and the searches know of a model. Your own model is one more `Task`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from torch import Tensor, nn

from insulab.datasets.sample import Split

Batch = tuple[Tensor, ...]


@dataclass(frozen=True)
class Census:
    """What a task makes of its data, for the summary and the report."""

    classes: list[str]
    items: dict[Split, dict[str, int]]  # how many of each class it is scored on
    notes: list[str]  # what it could not use
    unit: str = "photo"  # what it is scored on
    negative: str | None = None  # the label of a prediction that nothing is wrong


@dataclass(frozen=True)
class Conclusion:
    """What a trained model leaves behind, beside its weights."""

    description: dict[str, Any]  # for the bundle: classes, preprocessing, thresholds
    # Has `metric` (the key of its headline score), `unit`, `count`, and `intervals` by metric.
    test: dict[str, Any]
    predictions: list[dict[str, Any]]  # rows for the record
    gallery: list[tuple[dict[str, Any], bytes]]  # the worst validation mistakes: caption, JPEG


class Task(Protocol):
    """A model with its data, loss and metrics. The loop owns precision, backward and optimiser."""

    @property
    def metric(self) -> str:
        """The key of `score` that ranks models. Higher is better."""

    @property
    def phases(self) -> Sequence[str]:
        """The updates that each batch gets, in order."""

    def census(self) -> Census:
        """Asked once, before any training. Raises InputError if the data will not do."""

    def build(self) -> nn.Module:
        """A new model. The caller has seeded torch."""

    def size(self, split: Split) -> int:
        """How many examples `batch` can give."""

    def batch(self, split: Split, indices: Sequence[int], seed: Sequence[int] | None) -> Batch:
        """These examples, augmented if there is a seed.

        An example must depend only on its index and the seed, never on its companions: that is
        what makes any number of workers see the same data.
        """

    def loss(self, model: nn.Module, batch: Batch, phase: str) -> Tensor:
        """The mean over the batch's examples. Only call `model`: it may be wrapped for DDP."""

    def predict(self, model: nn.Module, split: Split, share: slice) -> list[Any]:
        """Picklable predictions for `items[share]` of the split; workers take a share each."""

    def score(self, predictions: Sequence[Any]) -> dict[str, float]:
        """Metrics of all the shares of one split together, in any order."""

    def cross_score(self, predictions: Sequence[Any]) -> dict[str, float]:
        """For `compare`: as `score`, but no item helps to choose its own threshold.

        A metric's 95% interval, if it has one, is under `<name>_low` and `<name>_high`.
        """

    def conclude(self, val: Sequence[Any], test: Sequence[Any]) -> Conclusion:
        """Settle thresholds on `val`, then score `test` with them."""


@runtime_checkable
class HasHead(Protocol):
    """A task whose model splits into frozen features and a small head, which GA-GD evolves."""

    @property
    def head(self) -> str:
        """The head's name among the model's modules."""

    def features(self, model: nn.Module, batch: Batch) -> Batch:
        """All that `head_loss` needs, as tensors with a row for each example."""

    def head_loss(self, head: Callable[..., Tensor], features: Batch) -> Tensor:
        """The mean over the rows. It runs under `torch.vmap`, for many heads at once."""


@runtime_checkable
class HasAnchors(Protocol):
    """A task whose model has rows of (dx, dy, w, h, degrees), which GA-GD evolves."""

    @property
    def anchors(self) -> str | None:
        """Their name in the model's state, if this model has any."""

    @property
    def labelled_boxes(self) -> Tensor:
        """A sample of the boxes that anchors should fit, from the training split."""

    def fitted_anchors(self, count: int) -> Tensor:
        """By k-means."""

    def coverage(self, anchors: Tensor) -> float:
        """The mean of each labelled box's best IoU with an anchor."""


@runtime_checkable
class HasFitness(Protocol):
    """A task whose own loss could be lowered by genes that make its model no better."""

    def fitness(self, model: nn.Module, batch: Batch) -> Tensor:
        """A validation loss that cannot be gamed so."""


@runtime_checkable
class HasEssence(Protocol):
    """A task that knows when other settings come to the same thing. A sweep trains those once."""

    def essence(self) -> object:
        """A JSON value. Tasks that agree in it train and validate exactly alike."""


@runtime_checkable
class HasGroups(Protocol):
    """A task whose items are not simply its photos. The verdict's interval needs their groups."""

    def groups(self, split: Split) -> Sequence[str]:
        """For each item that `predict` gives, in its order, the group of the item's photo."""


@runtime_checkable
class RunsOnMps(Protocol):
    """A task that may be put on Apple's GPU, which lacks float64 and some operators."""

    @property
    def runs_on_mps(self) -> bool: ...
