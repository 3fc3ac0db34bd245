"""A detector's scores, from its matches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insulab.analysis.scores import count_scores
from insulab.models.detector.matching import IGNORED, SHAPES, THRESHOLDS, Matches

Floats = NDArray[np.float64]

_PREFIXES = {"box": "", "rotated": "rotated_", "mask": "mask_"}
_RECALLS = np.linspace(0, 1, 101)
_DRAWS = 400
_UNTUNED = 0.5  # the threshold of a class that validation says nothing of


class Ranking:
    """One class's detections in all photos, likeliest first."""

    def __init__(self, matches: Sequence[Matches], shape: str, groups: Sequence[str]) -> None:
        group = np.searchsorted(groups, [one.group for one in matches])
        counts = [one.outlined if shape == "mask" else len(one.objects) for one in matches]
        self.objects = np.bincount(group, counts, len(groups))
        scores = np.concatenate([one.scores for one in matches])
        order = np.argsort(-scores, kind="stable")
        self.scores = scores[order]
        self.groups = np.repeat(group, [len(one.scores) for one in matches])[order]
        self.found = np.concatenate([one.found[shape] for one in matches], axis=1)[:, order]

    def average_precision(self, threshold: int = 0, weights: Floats | None = None) -> float:
        """COCO's, at one of its IoU thresholds, but with a weight for each group of photos."""
        weights = np.ones(len(self.objects)) if weights is None else weights
        counted = self.found[threshold] != IGNORED
        each = weights[self.groups[counted]]
        right = np.cumsum(each * (self.found[threshold, counted] >= 0))
        precision = np.maximum.accumulate((right / np.cumsum(each))[::-1])[::-1]
        reached = np.searchsorted(right / (weights @ self.objects), _RECALLS)
        return float(np.append(precision, 0)[reached].mean())

    def counts(self, least_score: float) -> tuple[int, int, int]:
        """True positives, false positives and false negatives, at an IoU of 0.5."""
        found = self.found[0, (self.scores >= least_score) & (self.found[0] != IGNORED)]
        right = int((found >= 0).sum())
        return right, len(found) - right, int(self.objects.sum()) - right

    def best_threshold(self) -> float:
        """For F1: half-way between the last detection that is kept and the first that is not."""
        counted = self.found[0] != IGNORED
        right, scores = np.cumsum(self.found[0, counted] >= 0), self.scores[counted]
        if not right.any():
            return _UNTUNED
        last = np.argmax(right / (np.arange(1, len(right) + 1) + self.objects.sum()))
        return float((scores[last] + np.append(scores, 0)[last + 1]) / 2)


class Results:
    """The matches of one split, in one order however the workers shared them out."""

    def __init__(self, photos: Sequence[Sequence[Matches]]) -> None:
        self.photos = sorted(photos, key=lambda photo: photo[0].photo)
        self.groups = sorted({photo[0].group for photo in photos})
        by_class = {own[0].label: own for own in zip(*self.photos, strict=True)}
        self.rankings = {
            shape: {name: Ranking(own, shape, self.groups) for name, own in by_class.items()}
            for shape in SHAPES
        }

    def thresholds(self) -> dict[str, float]:
        return {name: ranking.best_threshold() for name, ranking in self.rankings["box"].items()}

    def flat(self, thresholds: Mapping[str, float], masks: bool) -> dict[str, float]:
        """Means over the classes that have objects, then each of those classes' own."""
        scores: dict[str, float] = {}
        for shape, prefix in _PREFIXES.items():
            if (present := self._present(shape)) and (masks or shape != "mask"):
                steps = range(len(THRESHOLDS))
                table = np.array(
                    [[r.average_precision(i) for i in steps] for r in present.values()]
                )
                scores |= {f"{prefix}ap50": table[:, 0].mean(), f"{prefix}ap": table.mean()}
                scores |= {
                    f"{prefix}ap50_{c}": v for c, v in zip(present, table[:, 0], strict=True)
                }
        totals = count_scores(*np.sum(list(self._counts(thresholds).values()), axis=0).tolist())
        return {name: float(value) for name, value in (scores | totals).items()}

    def scores(self, thresholds: Mapping[str, float], masks: bool) -> dict[str, Any]:
        """As `evaluate` and the report give them. What the data cannot show is None."""
        flat = self.flat(thresholds, masks)
        means = [prefix + name for prefix in _PREFIXES.values() for name in ("ap50", "ap")]
        totals = np.sum(list(self._counts(thresholds).values()), axis=0).tolist()
        return {
            "metric": "ap50",
            "unit": "photo",
            "count": len(self.photos),
            **{name: flat.get(name) for name in means},
            **count_scores(*totals),
            "per_class": {
                name: {f"{p}ap50": flat.get(f"{p}ap50_{name}") for p in _PREFIXES.values()}
                | count_scores(*counts)
                for name, counts in self._counts(thresholds).items()
            },
            "intervals": {
                f"{prefix}ap50": self._interval(shape)
                for shape, prefix in _PREFIXES.items()
                if f"{prefix}ap50" in flat
            },
        }

    def _present(self, shape: str) -> dict[str, Ranking]:
        return {name: r for name, r in self.rankings[shape].items() if r.objects.any()}

    def _counts(self, thresholds: Mapping[str, float]) -> dict[str, tuple[int, int, int]]:
        return {name: r.counts(thresholds[name]) for name, r in self.rankings["box"].items()}

    def _interval(self, shape: str) -> list[float]:
        """95%, by a Bayesian bootstrap over groups of photos.

        That has no width when the groups agree, or when there is one. But a few groups that are
        all wrong, or all right, show no more than as many tosses of a coin (Clopper-Pearson).
        """
        draws = np.random.default_rng(0).exponential(size=(_DRAWS, len(self.groups)))
        rankings = self._present(shape).values()
        means = [np.mean([r.average_precision(0, weights) for r in rankings]) for weights in draws]
        low, high = np.quantile(means, [0.025, 0.975]).tolist()
        surest = 0.025 ** (1 / int(np.count_nonzero(sum(r.objects for r in rankings))))
        return [min(low, surest), max(high, 1 - surest)]
