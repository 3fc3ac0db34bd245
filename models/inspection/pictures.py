"""The files that are written for one picture: annotated, explained, and for Labelme."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from insulab.datasets.sample import Photo, Pixels
from insulab.datasets.writers import labelme_file
from insulab.models.inspection.drawing import annotated, as_jpeg
from insulab.models.inspection.figure import figure
from insulab.models.inspection.findings import (
    CANNOT_ASSESS,
    DEFECTIVE,
    Finding,
    Origin,
    Report,
    report_on,
)
from insulab.models.inspection.inspector import Inspector
from insulab.store.files import Folder


class Picture(NamedTuple):
    origin: Origin
    pixels: Pixels
    stem: str  # of its files in the output
    content: bytes | None = None  # of its own file; a video's frame has none


@dataclass(frozen=True)
class Reporter:
    inspector: Inspector
    out: Folder

    def __call__(self, picture: Picture) -> Report:
        findings = self.inspector.look(picture.pixels, picture.origin.photo)
        height, width, _ = picture.pixels.shape
        report = report_on(picture.origin, findings, width=width, height=height)
        options = self.inspector.options
        keep = options.keep or ("defective" if picture.content is None else "all")
        if keep == "all" or (keep == "defective" and report.picture["status"] == DEFECTIVE):
            name = report.picture["annotated"] = f"annotated/{picture.stem}.jpg"
            self.out.write(name, as_jpeg(annotated(picture.pixels, report.findings)))
            self._for_labelme(picture, findings)
            if options.explain:
                steps = figure(picture.pixels, findings, self.inspector.classifier)
                self.out.write(f"explained/{picture.stem}.jpg", as_jpeg(steps))
        return report

    def _for_labelme(self, picture: Picture, findings: Sequence[Finding]) -> None:
        """With a copy of the picture, so that the folder is a data set as it is."""
        labels = f"labelme/{picture.stem}.json"
        if self.out.exists(labels):  # from just before a crash, and perhaps corrected since
            return
        suffix = ".jpg" if picture.content is None else posixpath.splitext(picture.origin.photo)[1]
        name, (height, width, _) = f"labelme/{picture.stem}{suffix}", picture.pixels.shape
        # Training would take a string that was not assessed for a normal one, unless it is a crowd.
        regions = tuple(
            replace(finding.region, crowd=finding.status == CANNOT_ASSESS)
            for finding in findings
            if finding.found_by
        )
        group = None if picture.origin.frame is None else picture.origin.photo
        photo = Photo(name, width, height, "", regions, group=group)
        if self.inspector.first is None:
            photo = replace(photo, regions=(), label=findings[0].verdict)
        self.out.write(name, picture.content or as_jpeg(picture.pixels))
        self.out.write(labels, labelme_file(photo, name))
