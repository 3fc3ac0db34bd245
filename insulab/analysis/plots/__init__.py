"""The plots of the notebooks and the report.

Each returns a matplotlib figure, or None when the run does not hold enough to draw it.
"""

from insulab.analysis.plots.choice import pareto_front, verdict
from insulab.analysis.plots.compare import comparison, precision_recall_by_epoch
from insulab.analysis.plots.evolve import ancestry, anchors, finalists, generations
from insulab.analysis.plots.model import confusion, precision_recall, scores_by_run, training
from insulab.analysis.plots.search import best_so_far, timeline
from insulab.analysis.plots.sweep import (
    importances,
    learning_curves,
    score_by_setting,
    speed_by_setting,
    surface,
)

__all__ = [
    "ancestry",
    "anchors",
    "best_so_far",
    "comparison",
    "confusion",
    "finalists",
    "generations",
    "importances",
    "learning_curves",
    "pareto_front",
    "precision_recall",
    "precision_recall_by_epoch",
    "score_by_setting",
    "scores_by_run",
    "speed_by_setting",
    "surface",
    "timeline",
    "training",
    "verdict",
]
