"""Plots of the final model: its training, its mistakes, and its score beside other runs'."""

import itertools

import numpy as np

from insulab.analysis.plots.canvas import BLACK, BLUE, COLOURS, WINNER, Plot, plain, whole_ticks
from insulab.analysis.run import Run, Runs
from insulab.analysis.scores import spoken
from insulab.analysis.summary import measure


def confusion(run: Run) -> Plot | None:
    """What the test strings of each class were taken for."""
    if not run.test or "confusion" not in run.test:
        return None
    counts, names = np.array(run.test["confusion"]), [plain(c) for c in run.test["classes"]]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    plot = Plot(
        "Confusion on the test split",
        "Each row holds the strings of one class, and the diagonal is its recall. Below the top "
        "row, the first column counts missed defects. The rest of the top row is false alarms.",
        run.synthetic,
        height=min(2.2 + 0.45 * len(names), 12),
    )
    (axes,) = plot.panels(1)
    cells = axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for (row, column), count in np.ndenumerate(counts):
        share = shares[row, column]
        text = f"{count} ({share:.0%})" if count and len(names) <= 6 else str(count)
        colour = "white" if share > 0.6 else BLACK
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    middles, crowded = np.arange(len(names)) + 0.5, len(names) * max(map(len, names)) > 64
    axes.set_xticks(middles, names, rotation=30 * crowded, ha="right" if crowded else "center")
    axes.set_yticks(middles, names)
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.invert_yaxis()
    axes.grid(False)
    plot.colorbar(cells, label="share of the true class")
    return plot


def precision_recall(run: Run, split: str = "val") -> Plot | None:
    """Each defect against all other classes, as its threshold moves."""
    rows = run.predictions[run.predictions["split"] == split]
    classes = (name for name in run.data.get("classes", []) if name != run.data["negative"])
    defects = [c for c in classes if f"scores.{c}" in rows and (rows["label"] == c).any()]
    defects = [name for name in defects if rows[f"scores.{name}"].notna().any()]
    if not defects:
        return None
    plot = Plot(
        f"Precision and recall on the {split} split",
        "Each curve shows what a lower threshold finds (recall) and what that costs in false "
        "alarms (precision). A dot is where the model's verdicts are now, and AP is the area "
        "under the curve. Choose thresholds on validation, never on test.",
        run.synthetic,
    )
    (axes,) = plot.panels(1)
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(["-", "--", "-.", ":"]))
    curves, labels = [], []
    for name, (colour, line) in zip(defects, styles, strict=False):
        true, called = rows["label"] == name, rows["predicted"] == name
        # Strings with equal scores pass a threshold together.
        passed = true.groupby(-rows[f"scores.{name}"]).agg(["sum", "size"]).cumsum().to_numpy()
        recall, precision = np.r_[0, passed[:, 0] / true.sum()], passed[:, 0] / passed[:, 1]
        curves += axes.step(recall, np.r_[precision[0], precision], line, color=colour)
        labels.append(f"{plain(name)}: AP {np.diff(recall) @ precision:.2f}")
        if called.any():
            axes.plot(called[true].mean(), true[called].mean(), "o", color=colour)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.04))
    plot.legend(curves, labels, loc="outside right center", frameon=False)
    return plot


def training(run: Run) -> Plot | None:
    """The final training, by epoch."""
    epochs = run.epochs[run.epochs["stage"] == "train"].sort_values("epoch")
    if epochs.empty:
        return None
    plot = Plot(
        "The final training",
        "A validation score that still climbs at the end asks for more epochs. One that falls "
        "while the training loss keeps falling is overfitting; the bundle keeps the best epoch.",
        run.synthetic,
        height=3.2,
    )
    loss, score = plot.panels(2)
    for axes, column in ((loss, "loss"), (score, "value")):
        axes.plot(epochs["epoch"], epochs[column], "o-", color=BLUE, markersize=4)
        axes.set_xlabel("epoch")
        whole_ticks(axes.xaxis)
    winner = run.winner.get("train")
    loss.set_ylabel("training loss")
    score.set_ylabel(measure(winner["metric"] if winner else "score"))
    if winner:
        score.scatter(run.stages["train"]["epoch"], winner["value"], label="saved", **WINNER)
    plot.key()
    return plot


def scores_by_run(runs: Runs) -> Plot | None:
    """The test scores of several runs, with their intervals."""
    results = runs.results
    if "low" not in results:
        return None
    results = results.dropna(subset="low")
    mixed = results["data"].nunique() > 1
    plot = Plot(
        "Test scores",
        "Bars are 95% intervals for the choice of test photos; they leave out the spread between "
        "seeds. Choose between runs by validation scores, or the test score stops being honest."
        + " These runs used different data, so their scores do not compare."
        * mixed,
        synthetic=False,  # each run is marked
        height=1.4 + 0.4 * len(results),
    )
    (axes,) = plot.panels(1)
    lanes = np.arange(len(results))
    axes.hlines(lanes, results["low"], results["high"], color=BLUE)
    scores = results.filter(regex="^test ")
    axes.plot(scores.max(axis=1), lanes, "o", color=BLUE)
    marks = results["synthetic"].items()
    axes.set_yticks(lanes, [plain(name) + " (synthetic)" * synthetic for name, synthetic in marks])
    axes.set(xlabel=" or ".join(map(spoken, scores)), ylabel="run", ylim=(len(results) - 0.5, -0.5))
    return plot
