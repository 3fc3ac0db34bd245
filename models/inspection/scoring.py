"""Scoring the two stages together, beside the first alone, as in Table 7 of the MGFNet paper."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from insulab.analysis.scores import classification_scores
from insulab.datasets.formats.listing import Listing
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import Classes, Dataset, Photo, Region
from insulab.datasets.strings import cut_strings
from insulab.errors import InputError
from insulab.models.bundle import Bundle
from insulab.models.detector.detecting import Detection
from insulab.models.detector.matching import WRONG, Matches, match
from insulab.models.detector.predictor import Detector
from insulab.models.detector.scoring import Results
from insulab.models.examination import examination, require_boxes, require_known, settings_of
from insulab.models.inspection.findings import CANNOT_ASSESS, NORMAL, Finding
from insulab.models.inspection.inspector import Inspector, open_bundle
from insulab.models.inspection.outside import Boxes, read_boxes
from insulab.models.inspection.settings import Options
from insulab.store.files import open_folder

_MISSED, _STRING = "(missed)", "string"


def evaluate(data: str, options: Options) -> dict[str, Any]:
    """The first stage's own scores; with a classifier, also `two_stage` and `detector_alone`."""
    wanted = {"classifier": options.classifier, "detector": options.detector}
    bundles = [open_bundle(at, family) for family, at in wanted.items() if at]
    exam = examination(data, *bundles)
    dataset = exam.dataset
    boxes = _boxes_for(dataset, options, bundles) if options.boxes else None
    both = Inspector.load(options.model_copy(update={"precision": "float32"}), boxes)
    first, classifier = both.first, both.classifier
    assert first is not None
    if isinstance(first, Detector):
        classes, thresholds, masks = first.classes, first.thresholds, first.masks
    else:
        classes = list(dict.fromkeys([*dataset.classes.strings, *dataset.classes.defects]))
        thresholds = dict.fromkeys(classes, options.least_score)
        masks = any(one.region.outline for own in first.found.values() for one in own)
    tallies = {}
    if not classifier:
        require_boxes(dataset, classes)
    else:
        dataset = classifier.in_own_classes(dataset)
        if not first.roles.strings or not any(_strings(p, dataset.classes) for p in dataset.photos):
            raise InputError(
                f"Two stages need strings, both labelled in {data} and found by the first."
            )
        tallies["two_stage"] = _Tally(both)
        if first.roles.defects:
            require_known(dataset.classes.strings, classes, dataset)
            tallies["detector_alone"] = _Tally(replace(both, classifier=None))

    matches, extracted, seconds = [], [], 0.0
    for photo in dataset.photos:
        started, pixels = time.perf_counter(), read_pixels(dataset, photo)
        found = (
            first.candidates(pixels)
            if isinstance(first, Detector)
            else first.found.get(photo.name, [])
        )
        seconds += time.perf_counter() - started
        matches.append(match(photo, found, classes))
        strings = [one for one in found if one.region.label in first.roles.strings]
        extracted.append([_match_strings(photo, dataset.classes, strings)])
        sure = [d for d in found if d.score >= thresholds.get(d.region.label, options.least_score)]
        for tally in tallies.values():
            started = time.perf_counter()
            findings = tally.inspector.assess(pixels, sure)
            tally.seconds += time.perf_counter() - started
            tally.add(photo, dataset.classes, findings)

    scores = Results(matches).scores(thresholds, masks) | exam.facts()
    if isinstance(first, Detector):
        scores |= {"parameters": first.parameters, "photos_per_second": len(matches) / seconds}
    else:
        scores["notes"].append(first.note)
    if classifier:
        scores["string_ap50"] = Results(extracted).flat({_STRING: 0}, False)["ap50"]
        scores["detector_alone"] = None
        for name, tally in tallies.items():
            scores[name] = tally.scores(classifier.classes)
            if isinstance(first, Detector):
                second = classifier.parameters if tally.inspector.classifier else 0
                scores[name]["parameters"] = first.parameters + second
                scores[name]["photos_per_second"] = len(matches) / (seconds + tally.seconds)
        scores |= {name: scores["two_stage"][name] for name in ("accuracy", "balanced_accuracy")}
    return scores


@dataclass
class _Tally:
    """Verdicts on the labelled strings. One that was missed or not assessed counts as wrong."""

    inspector: Inspector
    seconds: float = 0.0
    false_strings: int = 0
    rows: list[tuple[str, str, str]] = field(default_factory=list)  # label, verdict and group

    def add(self, photo: Photo, classes: Classes, findings: Sequence[Finding]) -> None:
        strings = sorted((f for f in findings if f.kind == "string"), key=lambda f: -(f.score or 0))
        found = _match_strings(photo, classes, [Detection(f.region, f.score or 0) for f in strings])
        targets = found.found["box"][0].tolist()
        self.false_strings += targets.count(WRONG)
        verdicts = {
            target: classes.normal if string.status == NORMAL else string.verdict or CANNOT_ASSESS
            for target, string in zip(targets, strings, strict=False)
        }
        for string in cut_strings(photo, classes):
            self.rows.append((string.label, verdicts.get(string.item, _MISSED), found.group))

    def scores(self, classes: Sequence[str]) -> dict[str, Any]:
        labels, verdicts, groups = zip(*self.rows, strict=True)
        columns = list(dict.fromkeys([*classes, CANNOT_ASSESS, _MISSED, *verdicts]))
        truth, guess = ([columns.index(name) for name in side] for side in (labels, verdicts))
        scores, counts = classification_scores(truth, guess, columns, groups), Counter(verdicts)
        # It would credit a missed string with "not normal".
        del scores["abnormal_accuracy"], scores["intervals"]["abnormal_accuracy"]
        return scores | {
            "recall": {name: scores["recall"][name] for name in classes},
            "missed": counts[_MISSED],
            "not_assessed": counts[CANNOT_ASSESS],
            "false_strings": self.false_strings,
        }


def _strings(photo: Photo, classes: Classes) -> list[Region]:
    return [
        region for region in photo.regions if region.label in classes.strings and not region.crowd
    ]


def _match_strings(photo: Photo, classes: Classes, found: Sequence[Detection]) -> Matches:
    """With all the classes of string as one."""
    regions = tuple(
        replace(r, label=_STRING) if r.label in classes.strings else r for r in photo.regions
    )
    renamed = [Detection(replace(region, label=_STRING), score) for region, score in found]
    return match(replace(photo, regions=regions), renamed, [_STRING])[0]


def _boxes_for(dataset: Dataset, options: Options, bundles: Sequence[Bundle]) -> Boxes:
    """With its classes spelt as the data spells them."""
    assert options.boxes is not None
    known, settings = dataset.classes, settings_of(*bundles)
    spelling = {name: name for name in (*known.strings, *known.defects)} | settings.class_map
    stated = {"class_map": spelling, "strings": known.strings, "defects": known.defects}
    settings = settings.model_copy(update=stated)
    folder, names = open_folder(dataset.root), [photo.name for photo in dataset.photos]
    return read_boxes(options.boxes, options.ids, folder, names, settings, Listing(folder))
