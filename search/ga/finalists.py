"""The longer runs that decide the winner, and show what the short ones are worth."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import stats

from insulab.search.stage import Row
from insulab.search.standings import by_score


def bred(rows: Iterable[Row]) -> list[Row]:
    """The complete ones that are not of the random control, best first."""
    return by_score(row for row in rows if row["role"] != "random")


def choose(rows: Sequence[Row], count: int) -> list[Row]:
    """The best; as many again from all ranks, to measure the ranking by; and the controls."""
    ranked = bred(rows)
    others = [ranked[int(rank)] for rank in np.linspace(0, len(ranked) - 1, count + 1)[1:]]
    controls = [row for row in ranked if row["role"] != "search"]
    controls += by_score([row for row in rows if row["role"] == "random"])[:1]
    return list({row["key"]: row for row in (*ranked[:count], *others, *controls)}.values())


def agreement(short: Sequence[Row], long: Sequence[Row]) -> float | None:
    """Spearman's correlation of the two losses, where there is one."""
    pairs = [(a["value"], b["value"] or math.inf) for a, b in zip(short, long, strict=True)]
    if len(pairs) < 3 or any(len(set(values)) < 2 for values in zip(*pairs, strict=True)):
        return None
    return float(stats.spearmanr(pairs).statistic)


def remarks(short: Sequence[Row], long: Sequence[Row], winner: Row) -> list[str]:
    losses = {row["role"]: row["value"] for row in by_score(long)}
    controls = (("default", "default start"), ("random", "random search"))
    beside = "".join(f"; {name} {losses[role]:.4g}" for role, name in controls if role in losses)
    lines = [f"after {winner['steps']} steps: {winner['value']:.4g}{beside}"]
    if (rho := agreement(short, long)) is not None:
        lines.append(f"rank correlation of short and long runs {rho:.2f}, over {len(long)} of them")
    return lines
