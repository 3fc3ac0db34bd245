"""The results of `insulab compare`."""

import numpy as np

from insulab.analysis.plots.canvas import BLUE, GREY, Plot, plain
from insulab.analysis.run import Run


def comparison(run: Run) -> Plot | None:
    """Each variant's balanced accuracy and its recall of each class, with their spread."""
    means, seeds = run.comparison, run.comparison_by_seed
    if means.empty:
        return None
    columns = ["balanced_accuracy", *(name for name in means if name.startswith("recall_"))]
    plot = Plot(
        "Variants, on held-out strings",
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
        axes.set_xlabel(plain(column.replace("recall_", "recall, ").replace("_", " ")))
        axes.tick_params(labelleft=axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    low, high = means["balanced_accuracy_low"], means["balanced_accuracy_high"]
    panels[0].hlines(lanes, low, high, color=BLUE, label="95% interval")
    panels[0].set_yticks(lanes, map(plain, means.index))
    panels[0].set(ylim=(len(means) - 0.5, -0.5), ylabel="variant")
    plot.key()
    return plot
