"""What a run found, in words. The terminal, the notebook cell and the report all say the same."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from insulab.analysis import verdict
from insulab.analysis.comparison import in_words, main_metric
from insulab.analysis.frames import complete, ranked
from insulab.analysis.scores import spoken
from insulab.analysis.space import ranges

if TYPE_CHECKING:
    from insulab.analysis.run import Run

_EDGE = 0.05  # of a range, at each end
_UNITS = {"sweep": "trial", "verdict": "training", "evolve": "chromosome"}
_NO_SCORE = {
    "running": "It is still running, and has no test score yet.",
    "stopped": "It stopped before there was a test score. Run the same command to resume.",
    "searched": "No model is trained yet, so there is no test score. Run the train stage next.",
    "finished": "The model has no test score.",
}


def as_text(run: Run) -> str:
    lines = [f"{title(run)}: {run.state}", headline(run)]
    for name in run.stages:
        first, *rest = stage_lines(run, name)
        lines += [f"  {name:<7} {first}", *(f"  {'':<7} {line}" for line in rest)]
    if len(run.comparison):
        lines += [comparison_caption(run), in_words(run.comparison).to_string()]
    return "\n".join([*lines, *(f"Note: {note}" for note in notes(run))])


def comparison_caption(run: Run) -> str:
    folds = run.compared["folds"]
    where = f"by {folds}-fold cross-validation" if folds > 1 else "on the validation split"
    return f"Variants, in per cent, on {'synthetic ' * run.synthetic}{run.unit}s, {where}:"


def title(run: Run) -> str:
    return f"{run.name} (synthetic data)" if run.synthetic else run.name


def headline(run: Run) -> str:
    return f"{verdict.sentence(run.verdict)}\n{_result(run)}" if run.verdict else _result(run)


def _result(run: Run) -> str:
    if not run.stages and len(variants := run.comparison):
        scores = variants[metric := main_metric(variants)]
        return (
            f"Of {counted(len(scores), 'variant')}, {scores.idxmax()} has the highest held-out "
            f"{spoken(metric)}, {scores.max():.1%}."
        )
    if not run.test:
        return _NO_SCORE[run.state]
    items = counted(run.test["count"], f"{'synthetic ' * run.synthetic}test {run.test['unit']}")
    metric = run.test["metric"]
    return (
        f"The model's {spoken(metric)} is {run.test[metric]:.1%} on {items} "
        f"(95% interval {interval(run.test, metric)})."
    )


def stage_lines(run: Run, name: str) -> list[str]:
    """What a stage did, and then what came of it."""
    stage, rows = run.stages[name], run.rows(name)
    winner = stage["winner"]
    if name == "train":
        work = counted(int((run.epochs["stage"] == name).sum()), "epoch")
    else:
        work = counted(len(rows), _UNITS[name])
        asides = {
            "pruned": (rows["status"] == "pruned").sum(),
            "failed": (rows["status"] == "failed").sum(),
            "as a random control": (rows["role"] == "random").sum(),
        }
        if aside := ", ".join(f"{count:,} {what}" for what, count in asides.items() if count):
            work += f" ({aside})"
    if name == "verdict":
        return _verdict_lines(stage, work)
    if not winner:
        leaders = ranked(rows).head(1).itertuples()
        return [
            f"{work} so far",
            *(f"best so far: {measure(row.metric)} {number(row.value)}" for row in leaders),
        ]

    lines = [_cost(stage, work)]
    score = f"{measure(winner['metric'])} {number(winner['value'])}"
    if name == "train":
        return [*lines, f"{score} at epoch {stage['epoch']}, the best"]
    default = "default settings" if name == "sweep" else "default start"
    if stage["default_value"] == winner["value"]:
        score += f", no better than the {default}"
    elif stage["default_value"] is not None:
        score += f"; {default} {number(stage['default_value'])}"
    for row in ranked(rows[rows["role"] == "random"]).head(1).itertuples():
        score += f"; random search {number(row.value)}"
    lines.append(score)
    return [*lines, *_settings(winner), *stage.get("remarks", ())]


def _verdict_lines(stage: dict[str, Any], work: str) -> list[str]:
    if not stage["winner"]:
        return [f"{work} so far"]
    if not stage["reading"]:
        return [work, "none: the sweep's winner goes on unchecked"]
    return [
        _cost(stage, work),
        f"on {stage['seeds']} fresh seeds and {stage['groups']:,} held-out groups, "
        f"the defaults' {spoken(stage['winner']['metric'])} is {number(stage['default_value'])}",
        *(f"trial {one['trial']}: {verdict.in_words(one['gain'])}" for one in stage["finalists"]),
        *(f"going on: {line}" for line in _settings(stage["winner"])),
    ]


def _cost(stage: dict[str, Any], work: str) -> str:
    return f"{work} in {duration(stage['seconds'])} on {counted(stage['workers'], 'worker')}"


def _settings(winner: dict[str, Any]) -> list[str]:
    pairs = [f"{key}={number(value)}" for key, value in winner["parameters"].items()]
    return [" ".join(pairs)] if pairs else []


def notes(run: Run) -> list[str]:
    """What a reader must know before trusting the figures."""
    return [*run.data.get("notes", ()), *_failures(run), *_edges(run), *_cautions(run)]


def _failures(run: Run) -> Iterator[str]:
    for name in (*run.stages, "compare"):
        rows = run.rows(name)
        errors = rows.loc[rows["status"] == "failed", "error"].fillna("")
        if len(errors):
            cause = errors.mode()[0].strip().rpartition("\n")[2][:200] or "none was recorded"
            yield f"In {name}, {len(errors):,} of {len(rows):,} failed. Commonest error: {cause}"


def _edges(run: Run) -> Iterator[str]:
    if "sweep" not in run.winner or len(complete(run.rows("sweep"))) < 2:
        return
    for key, span in ranges(run.study).items():
        if (value := run.winner["sweep"]["parameters"][key]) is None:
            continue
        position = span.position(max(value, span.low))
        if not _EDGE < position < 1 - _EDGE:
            yield (
                f"The best {key}, {number(value)}, is at the {'low' if position < 0.5 else 'high'} "
                f"edge of its range, {number(span.low)} to {number(span.high)}. "
                "If the setting can go further, widen it in sweep.space."
            )


def _cautions(run: Run) -> Iterator[str]:
    tested = run.data["items"]["test"] if run.test else {}
    if tested and (absent := [name for name in run.data["classes"] if name not in tested]):
        yield f"The test split has no {', '.join(absent)}, so the score leaves that out."
    if run.winner.keys() & _UNITS.keys():
        judged = run.verdict and run.verdict["reading"]
        rest = (
            ". The verdict's are not" if judged else ", and a gain over the defaults may be chance"
        )
        yield f"Winners were picked on validation, so those scores are optimistic{rest}."


def count_statuses(rows: pd.DataFrame) -> dict[str, int]:
    return {name: int((rows["status"] == name).sum()) for name in ("complete", "pruned", "failed")}


def total_seconds(run: Run) -> float:
    stages = [*run.stages.values(), run.compared]
    return float(sum(stage.get("seconds") or 0 for stage in stages))


def measure(metric: str) -> str:
    return spoken(metric) if metric.startswith("training_") else f"validation {spoken(metric)}"


def interval(scores: dict[str, Any], name: str) -> str:
    low, high = scores["intervals"][name]
    return f"{low:.1%} to {high:.1%}"


def number(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
