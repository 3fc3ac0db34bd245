"""Plots of how a sweep's winner was chosen: the trade with speed, and the verdict."""

from insulab.analysis.frames import complete
from insulab.analysis.plots.canvas import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    Plot,
    dots,
    trial_dots,
    value_label,
)
from insulab.analysis.run import SPEED, Run
from insulab.analysis.scores import spoken


def pareto_front(run: Run) -> Plot | None:
    """The complete trials by score and speed."""
    trials, front = complete(run.rows("sweep")), run.pareto_front
    if len(trials) < 2 or front.empty:
        return None
    weight = run.study["sweep"].get("speed_weight")
    plot = Plot(
        "Score against speed",
        "Up and to the right is better. The line joins the Pareto front: the trials that no other "
        "beats in both. "
        + (
            f"TOPSIS picked the winner from it, with a weight of {weight:g} on speed."
            if weight
            else "Speed played no part in this sweep's choice; sweep.speed_weight gives it one."
        ),
        run.synthetic,
    )
    (axes,) = plot.panels(1)
    axes.step(front[SPEED], front["value"], where="pre", color=GREEN, label="Pareto front")
    trial_dots(axes, trials, SPEED, "value", run.winner.get("sweep", {}).get("key"))
    axes.set(xlabel=f"{run.unit}s a second", ylabel=value_label(trials))
    plot.key()
    return plot


def verdict(run: Run) -> Plot | None:
    """Each finalist's gain on the defaults, with its interval."""
    judged = run.verdict
    if not judged or not (finalists := [f for f in judged.get("finalists", ()) if f["gain"]]):
        return None
    plot = Plot(
        f"The verdict: {judged['reading']}",
        f"The finalists and the defaults were trained again on {judged['seeds']} fresh seeds, and "
        f"scored on {judged['groups']:,} groups of photos that the sweep never saw. A bar covers "
        "the luck of both seeds and photos. While it crosses the dotted line, no gain is clear.",
        run.synthetic,
        height=1.7 + 0.45 * len(finalists),
    )
    (axes,) = plot.panels(1)
    rows = complete(run.rows("verdict")).set_index("seed")
    control = rows.loc[rows["role"] == "default", "value"]
    for place, finalist in enumerate(finalists):
        gain, own = finalist["gain"], rows[rows["parents"].str[0] == finalist["key"]]
        seeds = (own["value"] - control).dropna()
        dots(axes, seeds, 0 * seeds + place + 0.22, "one seed", marker="^", color=GREY)
        reach = [[gain["mean"] - gain["low"]], [gain["high"] - gain["mean"]]]
        label = "mean, with its 95% interval"
        axes.errorbar(gain["mean"], place, xerr=reach, fmt="o", color=BLUE, capsize=5, label=label)
    axes.axvline(0, color=BLACK, linestyle=":", label="the defaults")
    axes.set_yticks(range(len(finalists)), [f"trial {one['trial']}" for one in finalists])
    metric = spoken(judged["winner"]["metric"])
    axes.set(xlabel=f"gain in held-out {metric}", ylabel="finalist")
    axes.set_ylim(len(finalists) - 0.4, -0.5)
    plot.key()
    return plot
