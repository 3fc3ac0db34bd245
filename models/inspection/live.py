"""A camera. Frames that come while one is being inspected are dropped, so nothing queues."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from insulab.models.inspection.findings import Origin
from insulab.models.inspection.pictures import Picture
from insulab.models.inspection.video import Video, frame_picture

Position = tuple[float, float, float] | tuple[()]

_DEVICE = re.compile(r"(?:/dev/video)?(\d{1,3})")
_STREAM = re.compile(r"((?:rtsps?|rtmp|https?|udp|tcp|srt)://)(?:.*@)?([^?#]*).*", re.IGNORECASE)


def camera_at(source: str) -> tuple[str | int, str] | None:
    """What to open and a name for it, if this is a camera. The name holds no password."""
    if stream := _STREAM.fullmatch(source):
        return source, stream[1] + stream[2]
    if (device := _DEVICE.fullmatch(source)) and not Path(source).is_dir():
        return int(device[1]), f"camera {int(device[1])}"
    return None


class Feed:
    """Reads all the time, and holds only the newest frame. A file is `paced` to its frame rate."""

    def __init__(
        self, video: Video, first: int, paced: bool, where: Callable[[], Position]
    ) -> None:
        self._video, self._first, self._paced, self._where = video, first, paced, where
        self._newest: Picture | None = None
        self._ended, self._changed = False, threading.Condition()
        self._reader = threading.Thread(target=self._read, name="camera", daemon=True)

    def __enter__(self) -> Self:
        self._reader.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended = True
        self._reader.join()

    def __iter__(self) -> Iterator[Picture]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._ended)
                picture, self._newest = self._newest, None
            if picture is None:
                return
            yield picture

    def _read(self) -> None:
        video, started = self._video, time.monotonic()
        try:
            while not self._ended and video.advance():
                if self._paced:
                    time.sleep(max(0, started + (video.passed - 1) / video.rate - time.monotonic()))
                # The position is that of the moment when the frame came, not of its verdict.
                now, position = datetime.now(UTC).isoformat(timespec="milliseconds"), self._where()
                seconds, frame = (
                    round(time.monotonic() - started, 3),
                    self._first + video.passed - 1,
                )
                if (pixels := video.pixels()) is not None:
                    origin = Origin(video.name, frame, seconds, now, *position)
                    with self._changed:
                        self._newest = frame_picture(origin, pixels)
                        self._changed.notify()
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()
