"""The `sweep`, `verdict` and `compare` sections of a study."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from insulab.models.classifier import variants
from insulab.settings import Settings

Choice = bool | int | float | str | None


class Dimension(Settings):
    """A range from `low` to `high`, a list of `choices`, or `one_minus` another swept key."""

    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: tuple[Choice, ...] | None = Field(None, min_length=1)
    one_minus: str | None = None

    @property
    def extremes(self) -> tuple[Any, ...]:
        """If a setting takes these values, it takes all that can be drawn."""
        return self.choices or (self.low, self.high)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        ranged = self.low is not None or self.high is not None or self.log
        if self.choices or self.one_minus:
            if ranged or (self.choices and self.one_minus):
                raise ValueError("give only one of choices, a range and one_minus")
        elif self.low is None or self.high is None:
            raise ValueError("give low and high, or choices")
        elif self.low >= self.high:
            raise ValueError("low must be below high")
        elif self.log and self.low <= 0:
            raise ValueError("low must be above 0 on a log scale")
        return self


def _tried_in(table: str, key: str) -> Dimension:
    """The values that the MGFNet paper tries."""
    values = {variant[key] for variant in variants.READY[table].values() if key in variant}
    return Dimension(choices=tuple(sorted(values)))


_K, _ALPHA = Dimension(low=1.0, high=2.1), Dimension(low=0.2, high=1.0)
_REST = Dimension(one_minus="model.alpha")
_WEIGHT = Dimension(low=0.25, high=4.0, log=True)

SPACES = {
    "k-alpha-beta": {
        "model.k": _K,
        "model.alpha": _ALPHA,
        "model.beta": Dimension(low=0, high=0.8),
    },
    "k-alpha": {"model.k": _K, "model.alpha": _ALPHA, "model.beta": _REST},
    "paper-k": {"model.k": _tried_in("table4", "model.k")},
    "paper-alpha": {"model.alpha": _tried_in("alpha-beta", "model.alpha"), "model.beta": _REST},
    "loss-weights": {f"model.{name}_weight": _WEIGHT for name in ("box", "class", "mask")},
    "lr": {"train.lr": Dimension(low=1e-4, high=1e-2, log=True)},
}
DEFAULT_SPACES = {"classifier": "k-alpha-beta", "detector": "loss-weights", "own": "lr"}


class SweepSettings(Settings):
    trials: int = Field(12, ge=0)
    """Trials, counting the first, which has the study's own values. Raise it to search on."""
    minutes: float | None = Field(None, gt=0)
    """Start no trial once the sweep has run this long, over all its sittings."""
    gpu_hours: float | None = Field(None, gt=0)
    """Start no trial once the trials have used this much GPU time."""
    epochs: int = Field(4, ge=1)
    """Epochs of a full trial."""
    sampler: Literal["tpe", "gp", "random", "grid"] = "tpe"
    """What suggests trials. `gp` is a Gaussian process; `grid` tries every mix of choices."""
    pruning: Literal["asha", "none"] = "asha"
    """ASHA stops the worse half of the trials at each rung: 1, 2, 4... times `grace_epochs`."""
    grace_epochs: int = Field(1, ge=1)
    """Epochs before a trial can be pruned."""
    speed_weight: float = Field(0, ge=0, lt=1)
    """Above 0, items a second is a second objective, with this weight in TOPSIS. None is pruned."""
    folds: int = Field(1, ge=1)
    """Above 1, a trial's value is the mean of a cross-validation by group."""
    start_from: str | None = None
    """An earlier run, whose five best trials are tried first."""
    space: dict[str, Dimension] = Field(SPACES["k-alpha-beta"], min_length=1)
    """A ready space's name, or keys with `{low, high, log}`, `{choices}` or `{one_minus}`."""

    @property
    def free(self) -> dict[str, Dimension]:
        """The part of the space that is drawn. The rest follows from it."""
        return {key: dimension for key, dimension in self.space.items() if not dimension.one_minus}

    @property
    def prunes(self) -> bool:
        """With two objectives a low score is no reason to: the trial may be the fastest."""
        return self.pruning == "asha" and not self.speed_weight

    @field_validator("space", mode="before")
    @classmethod
    def _names_a_ready_space(cls, space: Any) -> Any:
        if isinstance(space, str) and space not in SPACES:
            raise ValueError(f"the ready spaces are {', '.join(SPACES)}")
        return SPACES[space] if isinstance(space, str) else space

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        for key, dimension in self.space.items():
            if other := dimension.one_minus:
                source = self.free.get(other)
                if not source or any(isinstance(value, str | None) for value in source.extremes):
                    raise ValueError(f"{key} is one minus {other}, which is no swept number")
            elif self.sampler == "grid" and not dimension.choices:
                raise ValueError(f"a grid needs choices, and {key} is a range. List its values")
        return self


class VerdictSettings(Settings):
    seeds: int = Field(3, ge=0)
    """Fresh seeds for each finalist and the defaults. Raise it to be surer; 0 means no verdict."""
    finalists: int = Field(2, ge=1)
    """How many of the sweep's best trials meet the defaults."""
    epochs: int | None = Field(None, ge=1)
    """Epochs of each training. By default a trial's."""
    one_in: int = Field(4, ge=2)
    """One in this many of the training groups is kept from the sweep, to judge on."""

    @field_validator("seeds")
    @classmethod
    def _have_a_spread(cls, seeds: int) -> int:
        if seeds == 1:
            raise ValueError("one seed has no spread: give 2 or more, or 0 for no verdict")
        return seeds


class CompareSettings(Settings):
    variants: dict[str, dict[str, Any]] = Field({"study": {}}, min_length=1)
    """Names, each with its own `model` and `train` keys; or a ready list, such as `table2`."""
    seeds: int = Field(3, ge=1)
    """Trainings of each variant."""
    every_epoch: bool = False
    """Also score the validation split after every epoch, for curves. Not with folds."""
    folds: int = Field(1, ge=1)
    """Above 1, cross-validate by group over the training and validation splits together."""
