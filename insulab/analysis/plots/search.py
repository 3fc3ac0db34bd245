"""Plots for any search: its progress against the controls, and its use of the workers."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from insulab.analysis.frames import complete
from insulab.analysis.plots.canvas import (
    BLACK,
    BLUE,
    COLOURS,
    GREY,
    MANY,
    ORANGE,
    RED,
    Plot,
    dots,
    plain,
    value_label,
    whole_ticks,
)
from insulab.analysis.run import Run
from insulab.store.tables import STAGES

_LONGEST_PAUSE = 120.0  # seconds
_NAMED_WORKERS = 16


def best_so_far(run: Run, stage: str = "sweep") -> Plot | None:
    """A search against its controls, by evaluations and by cost."""
    rows = run.rows(stage)
    if rows.empty:
        return None
    goal = rows["goal"].iloc[0]
    plot = Plot(
        f"Best so far in {stage}",
        f"{'Higher' if goal == 'max' else 'Lower'} is better. The line follows the best complete "
        "evaluation; one that has gone flat suggests that more of the same will not help. A lead "
        "over a control that is small beside the scatter of the dots may be chance.",
        run.synthetic,
    )
    by_count, by_cost = plot.panels(2, sharey=True)
    random = rows["role"] == "random"
    for arm, label, colour, line in (
        (rows[random], "random search", ORANGE, "-."),
        (rows[~random], "search", BLUE, "-"),
    ):
        spent = {
            by_count: pd.Series(np.arange(len(arm)) + 1, arm.index),
            by_cost: arm["seconds"].fillna(0).cumsum(),
        }
        values = complete(arm)["value"]
        best = values.cummax() if goal == "max" else values.cummin()
        best = best.reindex(arm.index).ffill()
        for axes, x in spent.items():
            _outcomes(axes, arm, x, colour)
            if len(values):
                axes.step(x, best, line, where="post", color=colour, label=label, zorder=3)
    for axes in plot.axes:
        for value in complete(rows[rows["role"] == "default"])["value"]:
            axes.axhline(value, color=BLACK, linestyle=":", label="default")
    by_count.set(xlabel="evaluations", ylabel=value_label(rows))
    by_cost.set(xlabel="cost (worker-seconds)")
    whole_ticks(by_count.xaxis)
    plot.key()
    return plot


def _outcomes(axes: Axes, rows: pd.DataFrame, x: pd.Series, colour: str) -> None:
    whole, pruned, failed = (rows["status"] == name for name in ("complete", "pruned", "failed"))
    dots(axes, x[pruned], rows["value"][pruned], "pruned early", marker="x", color=GREY)
    dots(axes, x[whole], rows["value"][whole], "", color=colour, alpha=0.3, markeredgewidth=0)
    foot = {"transform": axes.get_xaxis_transform(), "markersize": 10}  # they have no value
    dots(axes, x[failed], 0 * x[failed] + 0.03, "failed", marker="|", color=RED, **foot)


def timeline(run: Run) -> Plot | None:
    """When each worker was busy."""
    rows = run.evaluations.dropna(subset=["started", "seconds"])
    rows["stage"] = rows["stage"].replace("evolve-final", "evolve")
    rows["worker"] = rows["worker"].mask(rows["stage"] == "train", "training crew").fillna("lost")
    if rows.empty:
        return None
    # Chromosomes of one batch share a start, and each has its share of the time.
    jobs = rows.groupby(["started", "worker", "stage"], as_index=False)["seconds"].sum()
    start = (jobs["started"] - jobs["started"].min()).dt.total_seconds()
    pause = start - (start + jobs["seconds"]).cummax().shift(fill_value=0)
    start -= pause.where(pause > _LONGEST_PAUSE, 0).cumsum()
    lane, workers = pd.factorize(jobs["worker"])

    plot = Plot(
        "Use of the workers",
        "Each bar is a trial, a batch of chromosomes or the final training. Gaps are start-up, "
        f"or waiting for other workers. Pauses of over {_LONGEST_PAUSE / 60:.0f} minutes, as "
        "before a resume, are cut out.",
        run.synthetic,
        height=1.8 + 0.25 * min(len(workers), _NAMED_WORKERS),
    )
    (axes,) = plot.panels(1)
    end, many = start + jobs["seconds"], len(jobs) > MANY
    x = np.stack([start, end, end, start], axis=1)
    corners = np.stack([x, lane[:, None] + np.array([-0.4, -0.4, 0.4, 0.4])], axis=2)
    for stage, colour in zip((*STAGES, "compare"), COLOURS, strict=False):
        if len(bars := corners[jobs["stage"] == stage]):
            shapes = PolyCollection(list(bars), facecolor=colour, label=stage, rasterized=many)
            # An edge parts wide bars, and keeps thin ones from vanishing.
            wide = np.ptp(bars[..., 0], axis=1) > end.max() / 100
            shapes.set(
                edgecolor=np.where(wide, "white", colour).tolist(), linewidth=0.1 if many else 0.6
            )
            axes.add_collection(shapes)
    if len(workers) <= _NAMED_WORKERS:
        axes.set_yticks(range(len(workers)), map(plain, workers))
    axes.set(xlabel="seconds since the first evaluation", ylabel="worker")
    axes.invert_yaxis()
    plot.key()
    return plot
