"""An inspection from start to end: what the input is, what is left to do, and the tables."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from insulab.errors import InputError, InsulabError
from insulab.models.examination import settings_of
from insulab.models.inspection.findings import UNREADABLE, Report
from insulab.models.inspection.flight import Flight, Shot, file_at, inspect_shot, version_of
from insulab.models.inspection.inspector import Inspector, open_bundle
from insulab.models.inspection.journal import ABOUT, Journal, open_journal
from insulab.models.inspection.lanes import in_lanes
from insulab.models.inspection.live import Feed, camera_at
from insulab.models.inspection.mavlink import Vehicle
from insulab.models.inspection.outside import Boxes, read_boxes
from insulab.models.inspection.pictures import Reporter
from insulab.models.inspection.settings import Options
from insulab.models.inspection.tables import write_tables
from insulab.models.inspection.video import VIDEO_SUFFIXES, Video, on_disk, write_annotated
from insulab.progress import bar, say
from insulab.store.files import Folder, open_folder
from insulab.store.keys import key_of

Summary = dict[str, Any]
Work = Callable[[Shot], Report]
# Has workers make the work and do it, and gives the reports in order.
Spread = Callable[[Callable[[], Work], Sequence[Shot]], Generator[Report, None, None]]

_NOTE_SECONDS = 10
_NOT_ASKED = {"detector", "classifier", "boxes", "ids", "mavlink"}  # places, which may change


@dataclass(frozen=True)
class Inspection:
    out: Folder
    options: Options
    on_stop: Callable[[], None] = lambda: None  # called when `insulab stop` asks

    def run(self, source: str, spread: Spread | None = None) -> Summary:
        options, camera = self.options, camera_at(source)
        place = None if camera else open_folder(source)
        moving = not place or (source.lower().endswith(VIDEO_SUFFIXES) and place.exists(""))
        options.check_for(moving, bool(camera) or options.live, bool(spread))
        if not options.detector and not options.boxes:
            say("Without a detector, each whole picture is judged as one string.")
        if camera:
            return self._watch(*camera, paced=False)
        assert place is not None
        if not moving:
            return self._photos(place, spread)
        _, entry = file_at(place)
        with on_disk(place) as path:
            if options.live:
                return self._watch(path, entry.name, paced=True)
            return self._video(path, entry.name, f"{place} ({version_of(entry)})")

    def _photos(self, place: Folder, spread: Spread | None) -> Summary:
        flight, options, boxes = Flight.at(place), self.options, None
        if options.boxes and options.classifier:
            bundle = open_bundle(options.classifier, "classifier")
            defects = tuple(bundle.description["classes"][1:])
            settings = settings_of(bundle).model_copy(update={"defects": defects})
            names = [shot.name for shot in flight.shots]
            boxes = read_boxes(
                options.boxes, options.ids, flight.folder, names, settings, flight.listing
            )
            if not boxes.roles.strings:
                raise InputError(f"{options.boxes} has no class of strings. Name it `insulator`.")
            say(boxes.note)
        inspector = Inspector.load(options, boxes)
        with open_journal(self.out, self._asked(str(place), boxes), self.on_stop) as journal:
            shots = self._left(flight, journal)
            if not shots and journal.summary:
                return self._unchanged(journal.summary)
            journal.reopen()
            if spread and shots:
                located = _with_whole_paths(options)
                reports = spread(partial(_worker, located, boxes, flight.folder, self.out), shots)
            else:
                work = partial(inspect_shot, Reporter(inspector, journal.out), flight.folder)
                reports = in_lanes(work, shots, len(shots))
            with closing(reports):
                pace = _record(reports, journal, len(flight.shots), len(flight.shots) - len(shots))
            return self._conclude(journal) | pace

    def _left(self, flight: Flight, journal: Journal) -> list[Shot]:
        """The photos that are new, or that were unreadable and may no longer be."""
        left = {shot.name: shot for shot in flight.shots}
        for report in journal.reports():
            shot = left.get(report.picture["photo"])
            if shot and shot.version == report.version:
                del left[shot.name]
            elif shot and report.picture["status"] != UNREADABLE:
                raise InputError(
                    f"{shot.name} has changed since {self.out} took it in. Give another --out."
                )
        if 0 < len(left) < len(flight.shots):
            say(f"Photos left: {len(left):,} of {len(flight.shots):,}. The tables are made anew.")
        return list(left.values())

    def _video(self, path: str, name: str, identity: str) -> Summary:
        inspector, every = Inspector.load(self.options), self.options.every
        with (
            closing(Video(path, name)) as video,
            open_journal(self.out, self._asked(identity), self.on_stop) as journal,
        ):
            if journal.summary:
                return self._unchanged(journal.summary)
            journal.reopen()
            start, reporter = _next_frame(journal), Reporter(inspector, journal.out)
            if start:
                say(f"Going on from frame {start:,}.")
            with closing(in_lanes(reporter, video.pictures(start, every))) as reports:
                pace = _record(reports, journal, -(-video.length // every), -(-start // every))
            for gap in video.gaps():
                journal.add(gap)

            def film(scratch: Path) -> None:
                with closing(Video(path, name)) as again:
                    write_annotated(again, journal.reports(), every, scratch / "annotated.mp4")

            return self._conclude(journal, None if self.options.keep == "none" else film) | pace

    def _watch(self, source: str | int, name: str, paced: bool) -> Summary:
        inspector, link = Inspector.load(self.options), self.options.mavlink
        with ExitStack() as stack:
            vehicle = stack.enter_context(Vehicle(link)) if link else None
            video = stack.enter_context(closing(Video(source, name)))
            journal = stack.enter_context(open_journal(self.out, self._asked(name), self.on_stop))
            journal.reopen()
            # After a crash, the last frames' files are there without their rows.
            stems = (Path(entry.name).stem for entry in self.out.list("annotated/"))
            drawn = (int(stem[-7:]) + 1 for stem in stems if stem[-7:].isdecimal())
            if first := max([_next_frame(journal), *drawn]):
                say(f"Adding to {self.out}, from frame {first:,}. The tables are made anew.")
            reporter, inspected, started = Reporter(inspector, journal.out), 0, time.perf_counter()
            say(f"Watching {name}. Ctrl-C ends it, and writes the tables.")
            where = vehicle.position if vehicle else lambda: ()
            lost = False
            with suppress(KeyboardInterrupt), Feed(video, first, paced, where) as feed:
                for picture in feed:
                    journal.add(report := reporter(picture))
                    inspected += 1
                    if vehicle:
                        vehicle.tell(report)
                lost = not paced
            pace = _pace(inspected, started) | {"dropped": video.passed - inspected}
            summary = self._conclude(journal) | pace
        if lost:
            raise InsulabError(
                f"{name} gives no more frames. The tables in {self.out} hold those so far, "
                "and the same command adds to them."
            )
        return summary

    def _asked(self, source: str, boxes: Boxes | None = None) -> dict[str, Any]:
        """All that decides the output. A model is known by its content, wherever it lies."""
        bundles = {"detector": self.options.detector, "classifier": self.options.classifier}
        return {
            "input": source,
            **{f: at and key_of(open_bundle(at, f).description) for f, at in bundles.items()},
            "boxes": boxes and boxes.digest,
            **self.options.model_dump(exclude=_NOT_ASKED),
        }

    def _conclude(self, journal: Journal, more: Callable[[Path], None] | None = None) -> Summary:
        journal.save()
        with TemporaryDirectory(prefix="insulab-") as scratch:
            summary = write_tables(journal.reports(), Path(scratch))
            if more:
                more(Path(scratch))
            journal.finish(Path(scratch), summary)
        return {"out": str(self.out), **summary}

    def _unchanged(self, summary: Summary) -> Summary:
        say(f"{self.out} already holds this inspection, and is left as it is.")
        return {"out": str(self.out), **summary, "inspected": 0, "per_second": None}


def _with_whole_paths(options: Options) -> Options:
    bundles = options.model_dump(include={"detector", "classifier"}, exclude_none=True)
    return options.model_copy(update={name: str(open_folder(at)) for name, at in bundles.items()})


def _worker(options: Options, boxes: Boxes | None, folder: Folder, out: Folder) -> Work:
    if folder.is_empty() or not out.exists(ABOUT):
        raise InputError(
            f"A worker cannot see {folder} or {out}. Keep them and the bundles on S3, "
            "or on a disk that every node has."
        )
    return partial(inspect_shot, Reporter(Inspector.load(options, boxes), out), folder)


def _next_frame(journal: Journal) -> int:
    return max((report.picture["frame"] + 1 for report in journal.reports()), default=0)


def _record(reports: Iterable[Report], journal: Journal, total: int, done: int) -> Summary:
    started = noted = time.perf_counter()
    count = 0
    with bar("inspect", total, done) as progress:
        for count, report in enumerate(reports, start=1):
            journal.add(report)
            note = None
            if (now := time.perf_counter()) - noted > _NOTE_SECONDS:
                noted, note = now, f"{count / (now - started):.1f} a second"
            progress.advance(note=note)
    return _pace(count, started)


def _pace(count: int, started: float) -> Summary:
    return {"inspected": count, "per_second": count / (time.perf_counter() - started) or None}
