"""A sweep's space, as Optuna draws from it and as the study reads what is drawn."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from insulab.models.settings import Recipe
from insulab.search.settings import Dimension, SweepSettings

Parameters = dict[str, Any]


class Space:
    def __init__(self, settings: SweepSettings, recipe: Recipe) -> None:
        self._settings, self._recipe = settings, recipe
        self.defaults = {key: self._read(key, recipe.get(key)) for key in settings.space}
        self.distributions = {key: self._distribution(key, d) for key, d in settings.free.items()}

    def completed(self, drawn: Mapping[str, Any]) -> Parameters:
        """With the keys that follow from the drawn ones."""
        return {
            key: self._read(key, round(1 - drawn[d.one_minus], 12) if d.one_minus else drawn[key])
            for key, d in self._settings.space.items()
        }

    def inside(self, parameters: Mapping[str, Any]) -> Parameters:
        """Those that could have been drawn."""
        found = {}
        for key, distribution in self.distributions.items():
            if key in parameters and _holds(distribution, value := parameters[key]):
                found[key] = int(value) if isinstance(distribution, IntDistribution) else value
        return found

    def grid(self) -> Iterator[Parameters]:
        choices = (self._choices(key, d) for key, d in self._settings.free.items())
        for mix in itertools.product(*choices):
            yield dict(zip(self.distributions, mix, strict=True))

    def _read(self, key: str, value: Any) -> Any:
        """As the setting itself does, so that 2, 2.0 and "2e0" are one value."""
        return self._recipe.varied({key: value}).get(key)

    def _choices(self, key: str, dimension: Dimension) -> list[Any]:
        return list(dict.fromkeys(self._read(key, choice) for choice in dimension.choices or ()))

    def _distribution(self, key: str, dimension: Dimension) -> BaseDistribution:
        low, high, log = dimension.low, dimension.high, dimension.log
        if low is None or high is None:
            return CategoricalDistribution(self._choices(key, dimension))
        if not isinstance(self.defaults[key], int) or low % 1 or high % 1:
            return FloatDistribution(low, high, log)
        step = self._step(key)  # Optuna has no log scale in steps
        return IntDistribution(int(low), int(high), log and step == 1, step)

    def _step(self, key: str) -> int:
        section, name = key.split(".")
        field = type(getattr(self._recipe, section)).model_fields.get(name)
        rules = field.metadata if field else ()
        return max((getattr(rule, "multiple_of", 1) for rule in rules), default=1)


def _holds(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    return isinstance(value, int | float) and distribution.low <= value <= distribution.high
