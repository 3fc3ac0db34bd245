"""Plots of a sweep: what each setting does to the score and the speed, and what was pruned."""

import numpy as np
import optuna
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogFormatter, StrMethodFormatter
from scipy.ndimage import gaussian_filter

from insulab.analysis.frames import complete
from insulab.analysis.optuna_study import to_optuna
from insulab.analysis.plots.canvas import (
    BLACK,
    BLUE,
    GREY,
    RED,
    Plot,
    dots,
    mark_leaders,
    plain,
    trial_dots,
    value_label,
    whole_ticks,
)
from insulab.analysis.run import SPEED, Run
from insulab.analysis.space import Range, ranges, space
from insulab.analysis.summary import number

_FEWEST_FOR_A_TREND = 10  # complete trials
_MOST_FOR_IMPORTANCES = 2000
_MOST_CURVES = 200
_MOST_DOTS = 100
_CELLS = 40


def score_by_setting(run: Run) -> Plot | None:
    """The validation score against each swept setting."""
    trials = run.rows("sweep").dropna(subset="value")
    if trials.empty:
        return None
    plot = Plot(
        "Score against each setting",
        "Each mark is a trial; the other settings vary too. Dashed lines bound the range that was "
        "searched: if the best trials crowd against one, widen it. Pruned trials had fewer "
        "epochs, so their scores do not compare with the others.",
        run.synthetic,
    )
    return _by_setting(plot, run, trials, "value", value_label(trials))


def speed_by_setting(run: Run) -> Plot | None:
    """How fast each trial's model runs, against each swept setting."""
    trials = run.rows("sweep")
    if SPEED not in trials or (trials := trials.dropna(subset=SPEED)).empty:
        return None
    plot = Plot(
        "Speed against each setting",
        "Higher is faster, as timed on the validation split. Where k is swept, a larger one cuts "
        "a string into fewer patches. Among settings that score alike, take the faster. Times "
        "also move with whatever else the machine was doing.",
        run.synthetic,
    )
    _by_setting(plot, run, trials, SPEED, f"{run.unit}s a second")
    plot.axes[0].set_ylim(0, 1.1 * trials[SPEED].max())
    return plot


def _by_setting(plot: Plot, run: Run, trials: pd.DataFrame, y: str, label: str) -> Plot:
    keys, spans = list(space(run.study)), ranges(run.study)
    for axes, key in zip(plot.panels(len(keys), sharey=True), keys, strict=True):
        if span := spans.get(key):
            trial_dots(axes, trials, key, y, _winner(run))
            _scale(axes, "x", span)
            for edge in (span.low, span.high):
                axes.axvline(edge, color=GREY, linestyle="--", linewidth=0.8)
        elif trials[key].dtype.kind in "if" and trials[key].notna().all():
            trial_dots(axes, trials, key, y, _winner(run))
        else:
            names = trials[key].astype(object).fillna("null").map(number).map(plain)
            named = trials.assign(**{key: names})
            trial_dots(axes, named, key, y, _winner(run))
            axes.margins(x=0.25)
        axes.set_xlabel(key)
    for axes in plot.axes[::3]:
        axes.set_ylabel(label)
    plot.key()
    return plot


def surface(run: Run, x: str = "model.alpha", y: str = "model.beta") -> Plot | None:
    """The score over two swept settings."""
    spans, trials = ranges(run.study), run.rows("sweep")
    whole = complete(trials)
    if x not in spans or y not in spans or len(whole) < 2:
        return None
    plot = Plot(
        f"Score over {x} and {y}",
        f"Dots are complete trials, coloured by score. From {_FEWEST_FOR_A_TREND} of them on, the "
        "shading is a local mean, left blank far from any trial. The other settings vary too, so "
        "trust broad regions and not single dots."
        + f" Only the first {_MOST_DOTS} dots are drawn."
        * (len(whole) > _MOST_DOTS),
        run.synthetic,
        height=4.6,
    )
    (axes,) = plot.panels(1)
    colours = {"cmap": "viridis", "vmin": whole["value"].min(), "vmax": whole["value"].max()}
    if len(whole) >= _FEWEST_FOR_A_TREND:
        edges = [spans[x].edges(_CELLS), spans[y].edges(_CELLS)]
        reach = 0.4 * _CELLS / len(whole) ** 0.25  # fewer trials need more smoothing
        total, weight = (
            gaussian_filter(np.histogram2d(whole[x], whole[y], edges, weights=w)[0], reach)
            for w in (whole["value"], None)
        )
        mean = total / np.ma.masked_less(weight, 0.05 * weight.mean())
        axes.pcolormesh(*edges, mean.T, rasterized=True, **colours)
    pruned, shown = trials[trials["status"] == "pruned"].head(_MOST_DOTS), whole.head(_MOST_DOTS)
    dots(axes, pruned[x], pruned[y], "pruned early", marker="x", color=BLACK)
    marks = axes.scatter(shown[x], shown[y], 60, shown["value"], edgecolors="white", **colours)
    mark_leaders(axes, trials, x, y, _winner(run))
    plot.colorbar(marks, label=value_label(trials))
    _scale(axes, "x", spans[x])
    _scale(axes, "y", spans[y])
    axes.set(xlabel=x, ylabel=y)
    plot.key()
    return plot


def importances(run: Run) -> Plot | None:
    """Which settings matter, as Optuna judges it."""
    whole = complete(run.rows("sweep"))
    if len(whole) < _FEWEST_FOR_A_TREND or whole["value"].nunique() < 2:
        return None
    sample = whole.sample(min(len(whole), _MOST_FOR_IMPORTANCES), random_state=0)
    shares = optuna.importance.get_param_importances(to_optuna(run, sample))
    plot = Plot(
        "Importance of each setting",
        f"Optuna's estimate, from {len(sample):,} complete trials, of how much each setting sets "
        "the best trials apart. With a few dozen it is rough. Fix a setting that hardly matters, "
        "and spend the trials on the others.",
        run.synthetic,
        height=1.3 + 0.35 * len(shares),
    )
    (axes,) = plot.panels(1)
    bars = axes.barh(list(shares), list(shares.values()), color=BLUE)
    axes.bar_label(bars, fmt="{:.0%}", padding=4)
    axes.set(xlabel="share of the importance", ylabel="setting", xlim=(0, 1.08))
    axes.invert_yaxis()
    return plot


def learning_curves(run: Run) -> Plot | None:
    """Each trial's validation score by epoch."""
    trials = run.rows("sweep")
    trials = trials[trials["key"].isin(run.epochs["key"].unique().tolist())]
    if trials.empty:
        return None
    shown = trials.sample(min(len(trials), _MOST_CURVES), random_state=0)
    plot = Plot(
        "Learning curves of the trials",
        "A cross marks where a trial was pruned. If curves still cross or climb at the last "
        "epoch, the trials are too short to rank the settings."
        + f" These are {len(shown)} of {len(trials):,} trials."
        * (len(shown) < len(trials)),
        run.synthetic,
    )
    (axes,) = plot.panels(1)
    for label, rows, colour, line, end, width in (
        ("pruned early", shown[shown["status"] == "pruned"], GREY, "--", "x", 0.8),
        ("failed", shown[shown["status"] == "failed"], RED, ":", "|", 0.8),
        ("complete", shown[shown["status"] == "complete"], BLUE, "-", "o", 0.8),
        ("default", trials[trials["role"] == "default"], BLACK, ":", "s", 2),
        ("winner", trials[trials["key"] == _winner(run)], RED, "-", "*", 2),
    ):
        epochs = run.epochs[run.epochs["key"].isin(rows["key"])].sort_values("epoch")
        curves = epochs.groupby("key")[["epoch", "value"]]
        lines = [curve.to_numpy() for _, curve in curves]
        axes.add_collection(LineCollection(lines, colors=colour, linestyles=line, linewidths=width))
        last, size = curves.tail(1), 14 if end == "*" else 6
        dots(axes, last["epoch"], last["value"], label, marker=end, color=colour, markersize=size)
    axes.set(xlabel="epoch", ylabel=value_label(trials))
    whole_ticks(axes.xaxis)
    plot.key()
    return plot


def _winner(run: Run) -> str | None:
    return run.winner.get("sweep", {}).get("key")


def _scale(axes: Axes, which: str, span: Range) -> None:
    if span.log:
        axes.set(**{f"{which}scale": "log"})
        axis = axes.xaxis if which == "x" else axes.yaxis
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(LogFormatter())
