"""What an inspection finds in one picture, and how that is put in rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from insulab.datasets.clipping import Span
from insulab.datasets.sample import Region

Row = dict[str, Any]

# A picture takes the first that any of its findings has.
DEFECTIVE, CANNOT_ASSESS, NORMAL = "defective", "cannot assess", "normal"
NO_INSULATOR, UNREADABLE = "no insulator found", "unreadable"
STATUSES = (DEFECTIVE, CANNOT_ASSESS, NORMAL, NO_INSULATOR, UNREADABLE)


@dataclass(frozen=True)
class Finding:
    """A string or a defect. The box's `w` runs along it."""

    kind: Literal["string", "defect"]
    region: Region
    score: float | None
    found_by: Literal["detector", "classifier"] | None  # None: the whole picture, as one string
    status: str = DEFECTIVE
    string: int | None = None  # its number in the picture, or that of the string that holds it
    verdict: str | None = None  # a string's class
    verdict_score: float | None = None
    detector_verdict: str | None = None  # what the first stage alone makes of it
    span: Span | None = None  # a defect's place, from the string's left end, or its top
    note: str | None = None

    def row(self) -> Row:
        start, end = self.span or (None, None)
        return {
            "kind": self.kind,
            "class": self.region.label,
            "score": _rounded(self.score, 4),
            "status": self.status,
            "string": self.string,
            "verdict": self.verdict,
            "verdict_score": _rounded(self.verdict_score, 4),
            "detector_verdict": self.detector_verdict,
            "along_start": _rounded(start, 3),
            "along_end": _rounded(end, 3),
            **{name: _rounded(value, 2) for name, value in self.region.box._asdict().items()},
            "found_by": self.found_by,
            "note": self.note,
        }


class Origin(NamedTuple):
    """Which picture it is, and when and where the camera took it."""

    photo: str
    frame: int | None = None
    seconds: float | None = None  # into the video
    time: str | None = None  # ISO 8601; with a zone only if the camera gave one
    latitude: float | None = None
    longitude: float | None = None
    altitude: float | None = None  # metres above sea level


class Report(NamedTuple):
    """All that the tables say of one picture."""

    picture: Row
    findings: list[Row]
    version: str | None = None  # of the photo's file, if it could be read


def report_on(origin: Origin, findings: Sequence[Finding], **facts: Any) -> Report:
    statuses = {finding.status for finding in findings}
    strings = [finding for finding in findings if finding.kind == "string"]
    classes = {f.region.label for f in findings if f.kind == "defect"}
    classes |= {f.verdict for f in strings if f.verdict and f.status == DEFECTIVE}
    picture = {
        **origin._asdict(),
        "status": next((status for status in STATUSES if status in statuses), NO_INSULATOR),
        "classes": ", ".join(sorted(classes)) or None,
        "strings": len(strings),
        "defects": len(findings) - len(strings),
        "not_assessed": sum(finding.status == CANNOT_ASSESS for finding in strings),
        "note": "; ".join(f"string {f.string}: {f.note}" for f in strings if f.note) or None,
        **facts,
    }
    return Report(picture, [finding.row() for finding in findings])


def unreadable(origin: Origin, cause: str, version: str | None = None) -> Report:
    return Report({**origin._asdict(), "status": UNREADABLE, "note": cause}, [], version)


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(float(value), digits)
