"""The verdict on a sweep, in words."""

from typing import Any

from insulab.analysis.scores import spoken


def sentence(verdict: dict[str, Any]) -> str:
    if not verdict["reading"]:
        remedy = " `insulab verdict` tries again." * verdict.get("try_again", False)
        return f"There is no verdict on the sweep: {verdict['reason'].rstrip('.')}.{remedy}"
    trial, metric = verdict["trial"], spoken(verdict["winner"]["metric"])
    gain = next(one["gain"] for one in verdict["finalists"] if one["trial"] == trial)
    found = f"trial {trial} diverged on a fresh seed"
    if gain:
        found = f"against the defaults, trial {trial} changes held-out {metric} by {in_words(gain)}"
    ending = f"trial {verdict['goes_on']} goes on" if verdict["goes_on"] else "the defaults go on"
    return f"Verdict: {verdict['reading']}. {found[0].upper()}{found[1:]}; {ending}."


def in_words(gain: dict[str, float] | None) -> str:
    if not gain:
        return "diverged"
    return f"{gain['mean']:+.3f} (95% interval {gain['low']:+.3f} to {gain['high']:+.3f})"
