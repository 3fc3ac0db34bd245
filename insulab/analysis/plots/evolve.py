"""Plots of a genetic search: how the population moved, and where the winner came from."""

from matplotlib.collections import LineCollection

from insulab.analysis.frames import complete, ranked
from insulab.analysis.plots.canvas import (
    BLUE,
    GREEN,
    GREY,
    MANY,
    RED,
    Plot,
    dots,
    mark_leaders,
    value_label,
    whole_ticks,
)
from insulab.analysis.run import Run

_DIVERSITY = "metrics.diversity"


def generations(run: Run) -> Plot | None:
    """Fitness and diversity by generation."""
    rows = complete(run.rows("evolve").query("role != 'random'"))
    if rows.empty:
        return None
    plot = Plot(
        "Fitness and diversity by generation",
        "Left: the loss of the chromosomes that are new in each generation; lower is better. "
        "Right: the share of bits in which two members of the population differ, 0.5 when they "
        "are random. If it nears 0 while the loss is flat, raise the mutation or the population.",
        run.synthetic,
    )
    fitness, diversity = plot.panels(2)
    by_generation = rows.groupby("generation")
    values = by_generation["value"]
    low, median, high = (values.quantile(share) for share in (0.25, 0.5, 0.75))
    marker = "." if len(median) < 50 else ""
    fitness.fill_between(low.index, low, high, color=BLUE, alpha=0.2, lw=0, label="middle half")
    fitness.plot(median, "--", color=BLUE, label="median", marker=marker)
    fitness.plot(values.min().cummin(), color=RED, label="best so far", marker=marker)
    fitness.set_ylabel(value_label(rows))
    if _DIVERSITY in rows:
        diversity.plot(by_generation[_DIVERSITY].mean(), color=GREEN, marker=marker)
    diversity.set(ylabel="share of differing bits", ylim=(0, 0.55))
    for axes in plot.axes:
        axes.set_xlabel("generation")
        whole_ticks(axes.xaxis)
    plot.key()
    return plot


def ancestry(run: Run) -> Plot | None:
    """The family tree of the best chromosome that the genetic search bred."""
    rows = ranked(run.rows("evolve").query("role != 'random'"))
    if rows.empty:
        return None
    parents = dict(zip(rows["key"], rows["parents"], strict=True))
    places = dict(zip(parents, rows[["generation", "value"]].to_numpy(), strict=True))
    best = rows["key"].iloc[0]
    family, unvisited, links = {best}, [best], []
    while unvisited:
        child = unvisited.pop()
        for parent in () if parents[child] is None else parents[child]:
            if parent in places:
                links.append((places[parent], places[child]))
                if parent not in family:
                    family.add(parent)
                    unvisited.append(parent)

    plot = Plot(
        "Ancestry of the best bred chromosome",
        "Lines join parents to their children. Many lines that merge show crossover at work; a "
        "single chain means that mutation did it all; none, that breeding never beat the first "
        "population.",
        run.synthetic,
    )
    (axes,) = plot.panels(1)
    related = rows["key"].isin(list(family))
    others, kin = rows[~related], rows[related]
    dots(axes, others["generation"], others["value"], "others", color=GREY, marker=".")
    many = len(links) > MANY
    lines = LineCollection(links, colors=BLUE, linewidths=0.3 if many else 0.8, rasterized=many)
    axes.add_collection(lines)
    dots(axes, kin["generation"], kin["value"], "ancestors")
    mark_leaders(axes, rows, "generation", "value", run.winner.get("evolve", {}).get("key"))
    axes.set(xlabel="generation", ylabel=value_label(rows))
    whole_ticks(axes.xaxis)
    plot.key()
    return plot
