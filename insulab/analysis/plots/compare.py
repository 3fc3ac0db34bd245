"""The results of `insulab compare`."""

import itertools

import numpy as np

from insulab.analysis.comparison import main_metric, per_class
from insulab.analysis.plots.canvas import BLUE, COLOURS, GREY, Plot, plain, whole_ticks
from insulab.analysis.run import Run
from insulab.analysis.scores import spoken


def comparison(run: Run) -> Plot | None:
    """Each variant's score, in all and for each class, with its spread."""
    means, seeds = run.comparison, run.comparison_by_seed
    if means.empty:
        return None
    main = main_metric(means)
    columns = {main: spoken(main)} | {c: name for name, c in per_class(means).items()}
    plot = Plot(
        f"Variants, on held-out {run.unit}s",
        "Dots are means, and ticks are single seeds. The bar is the 95% interval for the choice "
        "of photos, which all variants share, so it overstates the doubt about their order.",
        run.synthetic,
        height=1.4 + 0.35 * len(means),
    )
    lanes, panels = np.arange(len(means)), plot.panels(len(columns), columns=5, sharey=True)
    for axes, column in zip(panels, columns, strict=True):
        own = means.index.get_indexer(seeds.index)
        axes.plot(seeds[column], own, "|", color=GREY, markersize=12, label="one seed")
        axes.plot(means[column], lanes, "o", color=BLUE, label="mean")
        axes.set_xlabel(plain(columns[column]))
        axes.tick_params(labelleft=axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    if f"{main}_low" in means:
        ends = means[f"{main}_low"], means[f"{main}_high"]
        panels[0].hlines(lanes, *ends, color=BLUE, label="95% interval")
    panels[0].set_yticks(lanes, map(plain, means.index))
    panels[0].set(ylim=(len(means) - 0.5, -0.5), ylabel="variant")
    plot.key()
    return plot


def precision_recall_by_epoch(run: Run) -> Plot | None:
    """How each variant's precision and recall grew, where `compare.every_epoch` recorded them."""
    epochs = run.epochs[run.epochs["stage"] == "compare"]
    if epochs.empty or "metrics.precision" not in epochs:
        return None
    plot = Plot(
        "Precision and recall by epoch",
        "Means over the seeds, on the validation split, at each epoch's best thresholds. A curve "
        "that is high early and then steady trains fast and reliably.",
        run.synthetic,
    )
    panels = dict(zip(("precision", "recall"), plot.panels(2, sharey=True), strict=True))
    styles = zip(itertools.cycle(COLOURS), itertools.cycle("os^Dv"))
    for (name, keys), (colour, mark) in zip(run.compared["variants"].items(), styles, strict=False):
        own = epochs[epochs["key"].isin(keys)].groupby("epoch")
        for metric, axes in panels.items():
            axes.plot(own[f"metrics.{metric}"].mean(), marker=mark, color=colour, label=plain(name))
            axes.set(xlabel="epoch", ylabel=metric)
            whole_ticks(axes.xaxis)
    plot.key()
    return plot
