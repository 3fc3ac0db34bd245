"""Reading a video, and writing it again with its findings."""

import os
import posixpath
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import cv2
import numpy as np

from insulab.datasets.sample import Pixels
from insulab.errors import InputError, InsulabError
from insulab.models.inspection.drawing import annotated
from insulab.models.inspection.findings import Origin, Report, unreadable
from insulab.models.inspection.pictures import Picture
from insulab.store.files import Folder

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".ts", ".mts", ".mpg", ".wmv")

_USUAL_RATE = 30.0
_PATIENCE_MS = 10_000  # with a stream that has gone silent
_MOST_DAMAGED = 1000  # frames in a row


class Video:
    """A file, a stream or a camera, read once from its start."""

    def __init__(self, source: str | int, name: str) -> None:
        # What goes wrong is said once, by us. OpenCV would repeat an address with its password.
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        if isinstance(source, int):
            self._capture = cv2.VideoCapture(source)
        else:
            waits = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, cv2.CAP_PROP_READ_TIMEOUT_MSEC)
            options = [number for wait in waits for number in (wait, _PATIENCE_MS)]
            self._capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG, options)
        if not self._capture.isOpened():
            raise InputError(
                f"{name} gives no video. Check that it is whole, or connected and free."
            )
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.name, self.rate = name, rate if 0 < rate <= 1000 else _USUAL_RATE
        self.length = max(0, round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))  # as it claims
        self.passed = 0
        self._damaged: list[range] = []

    def advance(self) -> bool:
        """To the next whole frame, if there is one.

        OpenCV gives the same answer for a damaged frame as for the end, so we ask on.
        """
        deadline = time.monotonic() + _PATIENCE_MS / 2000
        for skipped in range(_MOST_DAMAGED):
            if self._capture.grab():
                if skipped:
                    self._damaged.append(range(self.passed, self.passed + skipped))
                self.passed += skipped + 1
                return True
            if time.monotonic() > deadline:
                break
        return False

    def gaps(self) -> Iterator[Report]:
        """Of a file that has been read to its end: one for each stretch that gave no frames."""
        for frames in self._damaged:
            cause = f"the video is damaged up to frame {frames[-1]:,}."
            yield unreadable(Origin(self.name, frames[0]), cause)
        # Some formats only estimate their length, so a second may be missing.
        if not self.passed or self.passed < self.length - self.rate:
            cause = f"the video should have {self.length:,} frames. It is cut short, or damaged."
            yield unreadable(Origin(self.name, self.passed), cause)

    def pixels(self) -> Pixels | None:
        decoded, frame = self._capture.retrieve()
        return np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8) if decoded else None

    def pictures(self, start: int, every: int) -> Iterator[Picture]:
        # Seeking is not exact in every format, so earlier frames are passed one by one.
        while self.advance():
            frame = self.passed - 1
            if frame >= start and not frame % every and (pixels := self.pixels()) is not None:
                seconds = round(self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, 3)
                yield frame_picture(Origin(self.name, frame, seconds), pixels)

    def close(self) -> None:
        self._capture.release()


def frame_picture(origin: Origin, pixels: Pixels) -> Picture:
    named = origin.photo.lower().endswith(VIDEO_SUFFIXES) and "/" not in origin.photo
    stem = posixpath.splitext(origin.photo)[0][:60] if named else "camera"
    return Picture(origin, pixels, f"{stem}-{origin.frame:07d}")


@contextmanager
def on_disk(place: Folder) -> Iterator[str]:
    """The path of a video file, or of a copy of one on S3."""
    if place.local:
        yield str(place.local)
        return
    with TemporaryDirectory(prefix="insulab-") as scratch:
        place.stream("", partial(_save, copy := Path(scratch, "video")))
        yield str(copy)


def _save(path: Path, source: BinaryIO) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(source, file)


def write_annotated(video: Video, reports: Iterable[Report], every: int, path: Path) -> None:
    """The frames that were inspected. It is made last, since half an MP4 can be neither played
    nor continued."""
    writer, frames = cv2.VideoWriter(), video.pictures(0, every)
    rate = min(max(round(video.rate / every, 2), 0.01), 600)  # MPEG-4 holds it in 16 bits
    try:
        for report, frame in zip(reports, frames, strict=False):
            picture = annotated(frame.pixels, report.findings)
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (picture.shape[1], len(picture))
            if not writer.isOpened() and not writer.open(str(path), codec, rate, size):
                raise InsulabError("This OpenCV cannot write MP4. Add --keep none.")
            writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    finally:
        writer.release()
