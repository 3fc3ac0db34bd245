"""Sweeps with Ray Tune and Optuna, and GA-GD with DEAP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from insulab.search.ga.genomes import individual
    from insulab.search.ga.modules import ga_gd

__all__ = ["ga_gd", "individual"]

_HOMES = {"ga_gd": "modules", "individual": "genomes"}


def __getattr__(name: str) -> Any:
    """On first use, since reading a study imports this package, and must not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"insulab.search.ga.{_HOMES[name]}"), name)
