"""The `train` section of a study, and the recipe that search varies."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Discriminator, Field, Tag

from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.detector.settings import DetectorSettings
from insulab.settings import Settings

Precision = Literal["auto", "float32", "bfloat16"]


class OwnSettings(Settings):
    """For a user's own `Task`. Every other key is passed to it, after the data set."""

    model_config = ConfigDict(extra="allow")

    kind: str
    """The task's import path, as in `package.module:Class`."""
    weights: str = "random"
    """A file of weights, if the task takes one. The run remembers what was in it."""


FAMILIES: dict[str, type[Settings]] = {
    "classifier": ClassifierSettings,
    "detector": DetectorSettings,
    "own": OwnSettings,
}
KINDS = {
    kind: family
    for family, settings in FAMILIES.items()
    for kind in get_args(settings.model_fields["kind"].annotation)
}


def family_of(model: Any) -> str | None:
    """Of a `model` section, checked or not."""
    kind = str(model.get("kind", "mgfnet") if isinstance(model, Mapping) else model.kind)
    return "own" if ":" in kind else KINDS.get(kind)


ModelSettings = Annotated[
    Annotated[ClassifierSettings, Tag("classifier")]
    | Annotated[DetectorSettings, Tag("detector")]
    | Annotated[OwnSettings, Tag("own")],
    Discriminator(
        family_of,
        custom_error_type="unknown_kind",
        custom_error_message=f"kind should be one of {', '.join(KINDS)}, or package.module:Class",
    ),
]


class TrainSettings(Settings):
    epochs: int = Field(30, ge=1)
    """Passes over the training split in the final training. Raise it to train on."""
    workers: int | None = Field(None, ge=1)
    """Workers of the final training. By default one for each GPU, or one with all the cores."""
    batch_size: int = Field(16, ge=1)
    """Examples in one update, over all workers together."""
    accumulate: int = Field(1, ge=1)
    """Passes in which a worker goes through its share of a batch. More need less memory."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The optimiser."""
    lr: float = Field(3e-3, gt=0)
    """The highest learning rate."""
    lr_schedule: Literal["cosine", "paper"] = "cosine"
    """`cosine` warms up, then falls to 0; `paper` is times 0.9 every 2 epochs after the 20th."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """SGD's momentum, or AdamW's first beta."""
    weight_decay: float = Field(0.05, ge=0)
    """Weight decay."""
    precision: Precision = "auto"
    """`auto` is bfloat16 where it is native, else float16 on a GPU and float32 on a CPU."""


class Recipe(Settings):
    """All that decides what training gives, but for the data and the evolved genes."""

    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the splits, the searches and training."""
    model: ModelSettings = ClassifierSettings()
    train: TrainSettings = TrainSettings()

    def get(self, key: str) -> Any:
        """The value of a dotted key, such as `model.k`."""
        section, name = key.split(".")
        return getattr(getattr(self, section), name)

    def varied(self, parameters: Mapping[str, Any]) -> Self:
        """A copy with other values for these dotted keys, checked like the first ones."""
        values = self.model_dump()
        for key, value in parameters.items():
            section, name = key.split(".")
            values[section][name] = value
        return self.model_validate(values)
