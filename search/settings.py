"""The `sweep` and `compare` sections of a study."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from insulab.settings import Settings

Choice = bool | int | float | str


class Dimension(Settings):
    """A range from `low` to `high`, or a list of `choices`."""

    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: tuple[Choice, ...] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give choices or a range, not both")
        elif self.low is None or self.high is None:
            raise ValueError("give low and high, or choices")
        elif self.low >= self.high:
            raise ValueError("low must be below high")
        elif self.log and self.low <= 0:
            raise ValueError("low must be above 0 on a log scale")
        return self


DEFAULT_SPACES = {
    "detector": {
        f"model.{name}_weight": Dimension(low=0.25, high=4.0, log=True)
        for name in ("box", "class", "mask")
    },
    "own": {"train.lr": Dimension(low=1e-4, high=1e-2, log=True)},
}


class SweepSettings(Settings):
    trials: int = Field(12, ge=0)
    """Trials, counting the first, which has the study's own values. Raise it to search on."""
    epochs: int = Field(4, ge=1)
    """Epochs of a full trial."""
    pruning: Literal["asha", "none"] = "asha"
    """ASHA stops the worse half of the trials at each rung: 1, 2, 4... times `grace_epochs`."""
    grace_epochs: int = Field(1, ge=1)
    """Epochs before a trial can be pruned."""
    space: dict[str, Dimension] = Field(
        default={
            "model.k": Dimension(low=1.0, high=2.1),
            "model.alpha": Dimension(low=0.2, high=1.0),
            "model.beta": Dimension(low=0.0, high=0.8),
        },
        min_length=1,
    )
    """Keys to vary, each with `{low, high, log}` or `{choices}`. By default k, alpha and beta."""


class CompareSettings(Settings):
    variants: dict[str, dict[str, Any]] = Field({"study": {}}, min_length=1)
    """Names, each with its own `model` and `train` keys; or a ready list, such as `table2`."""
    seeds: int = Field(3, ge=1)
    """Trainings of each variant."""
    every_epoch: bool = False
    """Also score the validation split after every epoch, for curves. Not with folds."""
    folds: int = Field(1, ge=1)
    """Above 1, cross-validate by group over the training and validation splits together."""
