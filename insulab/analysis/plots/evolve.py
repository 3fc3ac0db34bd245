"""Plots of a genetic search: how the population moved, and where the winner came from."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import NullFormatter, ScalarFormatter

from insulab.analysis.frames import complete, ranked
from insulab.analysis.plots.canvas import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    MANY,
    ORANGE,
    RED,
    Plot,
    dots,
    mark_leaders,
    value_label,
    whole_ticks,
)
from insulab.analysis.run import Run

_DIVERSITY = "metrics.diversity"
_MARKS = {  # by role: the label, the shape and the colour
    "search": ("bred", "o", BLUE),
    "evolved": ("evolved", "*", RED),
    "default": ("default", "s", BLACK),
    "kmeans": ("k-means", "^", GREEN),
    "given": ("from another run", "P", GREY),
    "random": ("random search", "D", ORANGE),
}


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


def finalists(run: Run) -> Plot | None:
    """Each finalist's loss after the longer run, against its loss after the short one."""
    long = complete(run.rows("evolve-final"))
    if long.empty:
        return None
    short = run.rows("evolve").set_index("key").loc[long["parents"].str[0]]
    long = long.assign(key=short.index, short=short["value"].to_numpy())
    plot = Plot(
        "Does the lead last?",
        "The best chromosomes, some from all ranks, and the controls were trained again for "
        "longer. If the marks rise from left to right, the short runs rank well; if they lie "
        "level, the start is soon forgotten, and evolving it will not pay.",
        run.synthetic,
    )
    (axes,) = plot.panels(1)
    for role, own in long.groupby("role"):
        label, marker, colour = _MARKS[role]
        dots(axes, own["short"], own["value"], label, marker=marker, color=colour, markersize=7)
    winner = run.winner.get("evolve", {}).get("key")
    mark_leaders(axes, long.assign(role=None), "short", "value", winner)
    x, y = (f"{value_label(own)} after {own['steps'].max():.0f} steps" for own in (short, long))
    axes.set(xlabel=x, ylabel=y)
    plot.key()
    return plot


def anchors(run: Run) -> Plot | None:
    """The evolved anchors and their controls, over the shapes of the labelled boxes."""
    stage = run.stages.get("evolve")
    if not (stored := stage and run.read_json(f"genomes/{stage['stage_key']}/anchors.json")):
        return None
    plot = Plot(
        "Anchors over the labelled boxes",
        "Grey dots are training boxes, as large as the detector sees them. Good anchors lie "
        "wherever the dots do. The key gives the mean of each box's best IoU with an anchor.",
        run.synthetic,
    )
    sides, angles = plot.panels(2)

    def draw(boxes: list[list[float]], label: str, **style: object) -> None:
        _, _, w, h, degrees = np.transpose(boxes)
        long, short = np.maximum(w, h), np.minimum(w, h)
        dots(sides, long, short, label, **style)
        dots(angles, long, (degrees + 90 * (h > w) + 90) % 180 - 90, label, **style)

    draw(stored["labels"], "labelled boxes", marker=".", color=GREY, alpha=0.4)
    for role, own in stored["sets"].items():
        label, marker, colour = _MARKS[role]
        style = {"marker": marker, "color": colour, "markersize": 8, "fillstyle": "none"}
        draw(own["anchors"], f"{label}, {own['coverage']:.2f}", alpha=1, **style)
    sides.set(xlabel="long side (px)", ylabel="short side (px)", xscale="log", yscale="log")
    angles.set(xlabel="long side (px)", ylabel="angle of the long side (degrees)", xscale="log")
    angles.set_yticks(range(-90, 91, 45))
    for axis in (sides.xaxis, sides.yaxis, angles.xaxis):
        axis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    plot.key()
    return plot
