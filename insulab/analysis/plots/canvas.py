"""The figure that every plot is drawn on, and the marks that they share."""

import io
import math
import warnings
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from insulab.analysis.pages import render
from insulab.analysis.summary import measure

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes differ as well.
BLUE, ORANGE, GREEN, RED, PINK, SKY = COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
)
GREY, BLACK = "#8a949b", "#1c2429"

MANY = 500  # more marks than this are drawn as one picture, which keeps the report small
WINNER: dict[str, Any] = {"marker": "*", "s": 220, "c": RED, "edgecolors": "white", "zorder": 5}

_WIDTH = 9.5  # inches, which is the report's width
_LONGEST_LABEL = 32


class Plot(Figure):
    """A figure that shows itself in a notebook, above a note on how to read it."""

    def __init__(self, title: str, reading: str, synthetic: bool, height: float = 3.6) -> None:
        super().__init__(figsize=(_WIDTH, height), layout="constrained")
        self.reading = reading
        title += " (synthetic data)" * synthetic
        self.suptitle(title, x=0.005, ha="left", weight="bold", color=BLACK)

    def panels(self, count: int, columns: int = 3, sharey: bool = False) -> list[Axes]:
        """Add axes, side by side and wrapped into rows."""
        rows = math.ceil(count / columns)
        self.set_figheight(self.get_figheight() * (0.2 + 0.8 * rows))
        for index in range(count):
            shared = self.axes[0] if sharey and index else None
            axes = self.add_subplot(rows, min(count, columns), index + 1, sharey=shared)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(color="#e8ebed")
            axes.set_axisbelow(True)
        return self.axes

    def key(self) -> None:
        """One legend under all the panels."""
        marks: dict[str, Any] = {}
        for axes in self.axes:
            handles, labels = axes.get_legend_handles_labels()
            marks.update(zip(labels, handles, strict=True))
        if marks:
            self.legend(marks.values(), marks, loc="outside lower center", ncols=5, frameon=False)

    def svg(self) -> bytes:
        """Text stays text, so the browser's fonts show class names in any script."""
        file = io.BytesIO()
        with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            self.savefig(file, format="svg", dpi=120, metadata={"Date": None})
        return file.getvalue()

    def _repr_html_(self) -> str:
        return render("plot.html", plot=self)


def plain(text: str) -> str:
    """A user's text as a label: printable, short enough to fit, and never read as a formula."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[1 - _LONGEST_LABEL // 2 :]}"
    return text.replace("$", r"\$")


def value_label(evaluations: pd.DataFrame) -> str:
    """What their `value` measures. A trial that failed at once does not say."""
    return measure(next(iter(evaluations["metric"].dropna()), "score"))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def dots(axes: Axes, x: pd.Series, y: pd.Series, label: str, **style: Any) -> None:
    if len(x):
        many = len(x) > MANY
        size, alpha = (2, 0.3) if many else (5, 0.75)
        style = {"marker": "o", "color": BLUE, "markersize": size, "alpha": alpha, **style}
        axes.plot(x, y, linestyle="", label=label, rasterized=many, **style)


def trial_dots(axes: Axes, rows: pd.DataFrame, x: str, y: str, winner: str | None) -> None:
    """Evaluations by their status, with the default and the winner picked out."""
    pruned, whole = (rows[rows["status"] == status] for status in ("pruned", "complete"))
    dots(axes, pruned[x], pruned[y], "pruned early", marker="x", color=GREY)
    dots(axes, whole[x], whole[y], "complete")
    mark_leaders(axes, rows, x, y, winner)


def mark_leaders(axes: Axes, rows: pd.DataFrame, x: str, y: str, winner: str | None) -> None:
    if len(default := rows[rows["role"] == "default"]):
        ring: dict[str, Any] = {"s": 130, "facecolors": "none", "edgecolors": BLACK, "zorder": 4}
        axes.scatter(default[x], default[y], marker="s", label="default", **ring)
    if len(best := rows[rows["key"] == winner]):
        axes.scatter(best[x], best[y], label="winner", **WINNER)
