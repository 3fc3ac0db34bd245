"""The two stages: one finds the strings, and the other judges each.

The classifier has the last word on a string. The first stage's defects say where the damage is,
and stand alone on a string that was not judged, or on none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from insulab.datasets.clipping import Span
from insulab.datasets.geometry import bounds_of, corners, into_frame, out_of_frame
from insulab.datasets.patches import straighten
from insulab.datasets.placing import crop
from insulab.datasets.sample import Classes, Pixels, Region, RotatedBox
from insulab.datasets.strings import holder, lengthwise, whole_photo
from insulab.errors import InputError
from insulab.models.bundle import Bundle
from insulab.models.classifier.predictor import Classifier, Verdict
from insulab.models.detector.detecting import Detection
from insulab.models.detector.predictor import Detector
from insulab.models.inspection.clarity import doubt
from insulab.models.inspection.findings import CANNOT_ASSESS, DEFECTIVE, NORMAL, Finding
from insulab.models.inspection.outside import STRING, Boxes
from insulab.models.inspection.settings import Options
from insulab.models.ops import rotated_nms

_SAME_STRING = 0.7  # IoU; the upright boxes of two tilted neighbours overlap a good deal


def open_bundle(location: str, family: str) -> Bundle:
    bundle = Bundle.open(location)
    if bundle.family != family:
        kind = bundle.description["model"].get("kind")
        raise InputError(
            f"{bundle.folder} is no {family}: it holds {kind}. Give a {family}'s bundle."
        )
    return bundle


@dataclass(frozen=True)
class Inspector:
    """Threads may share one."""

    first: Detector | Boxes | None
    classifier: Classifier | None
    options: Options

    @classmethod
    def load(cls, options: Options, boxes: Boxes | None = None) -> "Inspector":
        first: Detector | Boxes | None = boxes
        classifier = None
        if options.detector:
            first = Detector(open_bundle(options.detector, "detector"), options.precision)
            if options.detail is not None:
                first.settings = first.settings.model_copy(update={"detail": options.detail})
        if options.classifier:
            classifier = Classifier(
                open_bundle(options.classifier, "classifier"), options.precision
            )
        return cls(first, classifier, options)

    @property
    def roles(self) -> Classes:
        return self.first.roles if self.first else Classes((), ())

    @property
    def scale(self) -> tuple[float, float] | None:
        models = [m for m in (self.first, self.classifier) if isinstance(m, Detector | Classifier)]
        return next((model.scale for model in models if model.scale), None)

    def look(self, pixels: Pixels, name: str = "") -> list[Finding]:
        """Each string followed by its defects, then the defects that lie on no string."""
        if isinstance(self.first, Detector):
            return self.assess(pixels, self.first.predict(pixels))
        given = self.first.found.get(name, []) if self.first else []
        return self.assess(pixels, [one for one in given if one.score >= self.options.least_score])

    def assess(self, pixels: Pixels, detections: Sequence[Detection]) -> list[Finding]:
        """As `look`, from the first stage's detections."""
        strings = self._strings(pixels, detections)
        boxes = [string.region.box for string in strings]
        held: dict[int | None, list[Finding]] = {item: [] for item in (*range(len(boxes)), None)}
        for region, score in detections:
            if region.label in self.roles.defects and region.label not in self.roles.strings:
                item = holder(region, boxes)
                span = None if item is None else _span_of(region, boxes[item])
                number = None if item is None else item + 1
                defect = Finding(
                    "defect", _level(region), score, "detector", string=number, span=span
                )
                held[item].append(defect)

        doubts = [doubt(pixels, box, self.options) for box in boxes]
        verdicts: dict[int, Verdict] = {}
        if self.classifier:
            clear = [item for item, cause in enumerate(doubts) if cause is None]
            size = self.classifier.settings.size
            strips = [(straighten(pixels, boxes[item], size), boxes[item]) for item in clear]
            verdicts = dict(zip(clear, self.classifier.judge(strips), strict=True))
        findings = []
        for item, string in enumerate(strings):
            alone = self._by_detector(string, held[item], doubts[item])
            if item in verdicts:
                findings += _by_classifier(alone, held[item], verdicts[item])
            else:
                findings += [alone, *held[item]]
        return findings + held[None]

    def _strings(self, pixels: Pixels, detections: Sequence[Detection]) -> list[Finding]:
        """From left to right. Where no class is a string, the picture is one, as in training."""
        height, width, _ = pixels.shape
        if not self.roles.strings:
            whole = Region(STRING, (0, 0, width, height), whole_photo(width, height))
            return [Finding("string", _level(whole), None, None, string=1)]
        found = [
            Detection(_level(crop(region, (0, 0, width, height)) or region), score)
            for region, score in detections
            if region.label in self.roles.strings
        ]
        # One string may have been found under two classes.
        boxes = torch.tensor([one.region.box for one in found]).reshape(-1, 5).float()
        kept = rotated_nms(boxes, torch.tensor([one.score for one in found]), _SAME_STRING)
        ordered = sorted((found[i] for i in kept), key=lambda one: one.region.box)
        return [
            Finding("string", region, score, "detector", string=number)
            for number, (region, score) in enumerate(ordered, start=1)
        ]

    def _by_detector(self, string: Finding, defects: list[Finding], cause: str | None) -> Finding:
        for name in self.roles.defects:  # gravest first
            if scores := [f.score or 0 for f in (string, *defects) if f.region.label == name]:
                return replace(
                    string, verdict=name, verdict_score=max(scores), detector_verdict=name
                )
        if cause or not self.roles.defects:
            return replace(string, status=CANNOT_ASSESS, note=cause or "no model knows a defect")
        normal = self.roles.normal
        return replace(string, status=NORMAL, verdict=normal, detector_verdict=normal)


def _by_classifier(string: Finding, defects: list[Finding], verdict: Verdict) -> list[Finding]:
    label, score, span = verdict.label, verdict.scores[verdict.label], verdict.span
    judged = replace(string, verdict=label, verdict_score=score, note=None)
    if span is None:
        note = f"the detector alone sees {string.verdict}" if string.status == DEFECTIVE else None
        return [replace(judged, status=NORMAL, note=note)]
    if all(defect.region.label != label for defect in defects):
        box, span = _stretch(string.region.box, span), _as_read(span, string.region.box)
        region = Region(label, bounds_of(corners(box)), box)
        defects = [
            Finding("defect", region, score, "classifier", string=string.string, span=span),
            *defects,
        ]
    return [replace(judged, status=DEFECTIVE), *defects]


def _level(region: Region) -> Region:
    """With its box lengthwise, and turned as those in training are."""
    box = lengthwise(region.box)
    return replace(region, box=box._replace(angle=(box.angle + 45) % 180 - 45))


def _span_of(defect: Region, string: RotatedBox) -> Span:
    along = into_frame(corners(defect.box), string)[:, 0]
    return _as_read(Span(*np.clip([along.min(), along.max()], 0, 1).tolist()), string)


def _as_read(span: Span, string: RotatedBox) -> Span:
    """A steep string's box runs upwards, and people count its discs from the top."""
    return Span(1 - span.end, 1 - span.start) if string.angle >= 45 else span


def _stretch(string: RotatedBox, span: Span) -> RotatedBox:
    cx, cy = out_of_frame([(span.start + span.end) / 2, 0.5], string).tolist()
    return RotatedBox(cx, cy, span.length * string.w, string.h, string.angle)
