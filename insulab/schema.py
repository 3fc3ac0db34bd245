"""The study: everything that a run is asked to do."""

import difflib
import re
from collections.abc import Iterator
from typing import Any, Self

import yaml
from pydantic import ValidationError, field_validator, model_validator
from pydantic.fields import FieldInfo

from insulab.cluster.settings import Resources
from insulab.datasets.settings import DataSettings
from insulab.models.classifier import variants as classifier_variants
from insulab.models.detector import variants as detector_variants
from insulab.models.settings import FAMILIES, Recipe, family_of
from insulab.search.ga.settings import EvolveSettings
from insulab.search.settings import DEFAULT_SPACES, CompareSettings, SweepSettings, VerdictSettings
from insulab.settings import Settings
from insulab.store.files import Folder, open_folder

READY = classifier_variants.READY | detector_variants.READY


class Study(Recipe):
    name: str
    """The run's folder within `storage`. By default the name of the study's file."""
    storage: str = "runs"
    """Where runs are kept: a folder, or s3://bucket/prefix."""
    data: DataSettings = DataSettings()
    sweep: SweepSettings = SweepSettings()
    verdict: VerdictSettings = VerdictSettings()
    evolve: EvolveSettings = EvolveSettings()
    compare: CompareSettings = CompareSettings()
    resources: Resources = Resources()

    @property
    def folder(self) -> Folder:
        return open_folder(self.storage) / self.name

    @property
    def recipe(self) -> Recipe:
        return Recipe(seed=self.seed, model=self.model, train=self.train)

    def flat(self) -> dict[str, Any]:
        """Every value, by its dotted key."""
        flat: dict[str, Any] = {}
        for section, value in self.model_dump(mode="json").items():
            inner = value.items() if section in SECTIONS else ()
            flat |= {f"{section}.{name}": own for name, own in inner} or {section: value}
        return flat

    def stated(self) -> list[str]:
        """The keys that were given a value, and not left to the defaults."""
        paths = ((key, *key.partition(".")) for key in self.flat())
        return [
            key
            for key, section, _, name in paths
            if (name or section) in (getattr(self, section) if name else self).model_fields_set
        ]

    def to_yaml(self, **more: Any) -> str:
        values = {"name": self.name, "storage": self.storage, **self.model_dump(mode="json")}
        return yaml.safe_dump({**values, **more}, sort_keys=False, allow_unicode=True)

    def stated_yaml(self) -> str:
        """Without the defaults, so that where it is read they still count as defaults."""
        values, keys = self.flat(), ["name", "storage", *self.stated()]
        return yaml.safe_dump(
            {key: values[key] for key in keys}, sort_keys=False, allow_unicode=True
        )

    @field_validator("name")
    @classmethod
    def _is_one_folder(cls, name: str) -> str:
        if not name.strip(". ") or re.search(r"[/\\\x00-\x1f]", name):
            raise ValueError("a name is one folder's, without slashes or line breaks")
        return name

    @model_validator(mode="before")
    @classmethod
    def _has_a_space_for_its_model(cls, values: Any) -> Any:
        family, sweep = family_of(values.get("model", {})), values.get("sweep", {})
        # A classifier's is the field's default, and so does not count as stated.
        if family in ("detector", "own") and isinstance(sweep, dict) and "space" not in sweep:
            return {**values, "sweep": {**sweep, "space": DEFAULT_SPACES[family]}}
        return values

    @field_validator("compare", mode="before")
    @classmethod
    def _names_a_ready_list(cls, section: Any) -> Any:
        if not isinstance(section, dict) or not isinstance(name := section.get("variants"), str):
            return section
        if name not in READY:
            raise ValueError(f"the ready lists of variants are {', '.join(READY)}, not {name}")
        return {**section, "variants": READY[name]}

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if self.data.path is None and self.data.synthetic is None:
            raise ValueError("it names no photos; add data.path=FOLDER")
        return self

    @model_validator(mode="after")
    def _can_vary(self) -> Self:
        for key, dimension in self.sweep.space.items():
            if key == "train.epochs":
                raise ValueError("sweep.space cannot vary train.epochs: a trial has sweep.epochs")
            for value in self.sweep.space[dimension.one_minus or key].extremes:
                self._try("sweep.space", key, 1 - value if dimension.one_minus else value)
        for key, span in self.evolve.settings.items():
            if self.sweep.trials and key in self.sweep.space:
                raise ValueError(f"{key} is in sweep.space and evolve.settings. Keep one")
            self._try("evolve.settings", key, span.low)
            self._try("evolve.settings", key, span.high)
            if not isinstance(self.recipe.varied({}).get(key), float):
                raise ValueError(f"evolve.settings takes real numbers, and {key} is not one")
        for name, parameters in self.compare.variants.items():
            for key, value in parameters.items():
                self._try(f"the variant {name}", key, value)
        return self

    def _try(self, who: str, key: str, value: object) -> None:
        variable = [k for k in self.flat() if k.startswith(("model.", "train."))]
        variable.remove("train.workers")
        if key not in variable:
            raise ValueError(f"{who} cannot vary {key}. {suggest(key, variable)}")
        try:
            self.recipe.varied({key: value})
        except ValidationError as error:
            cause = error.errors()[0]["msg"].lower()
            if key == "model.kind" and error.errors()[0]["type"] == "extra_forbidden":
                cause = f"the study is for {self.model.kind}. Start from one of that kind of model"
            raise ValueError(f"{who} gives {key} {value!r}, but {cause}") from None


def suggest(key: str, valid: list[str]) -> str:
    """The nearest valid key, which may be the same name in another section."""
    moved = [other for other in valid if other.split(".")[-1] == key.split(".")[-1]]
    return f"Did you mean {difflib.get_close_matches(key, moved or valid, 1, 0)[0]}?"


def _fields(section: type[Settings], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Settings):
            yield from _fields(type(field.default), f"{name}.")
        else:
            yield prefix + name, field


def keys_of(family: str) -> dict[str, FieldInfo]:
    """The keys of a study whose model is of this family."""
    shared = {key: field for key, field in _fields(Study) if not key.startswith("model.")}
    return shared | dict(_fields(FAMILIES[family], "model."))


KEYS = keys_of("detector") | keys_of("classifier")
SECTIONS = {key.split(".")[0] for key in KEYS if "." in key}
