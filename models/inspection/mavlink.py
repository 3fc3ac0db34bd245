"""The vehicle: it tells where it is, and passes findings on to the ground station."""

import math
import re
import sys
import threading
import time
from contextlib import redirect_stdout
from queue import SimpleQueue
from typing import Any, Self

from insulab.errors import InputError
from insulab.models.extras import require
from insulab.models.inspection.exif import is_a_place
from insulab.models.inspection.findings import DEFECTIVE, Report
from insulab.models.inspection.live import Position
from insulab.progress import say

# pymavlink would also open logs, and run programs.
_LINK = re.compile(r"((?:udpin|udpout|tcp):[\w.-]+:\d{1,5})|(/dev/[\w/-]+|COM\d+)(?:,(\d+))?")
_STALE_SECONDS = 2
_REPEAT_SECONDS = 2  # a defect stays in view for many frames, and a radio link is narrow
_FIRST_SECONDS = 5  # to wait for a position
_POSITION_MICROSECONDS = 200_000
_TEXT_BYTES = 50


class Vehicle:
    """insulab joins as its onboard computer. It sends no command but the one for positions."""

    def __init__(self, address: str) -> None:
        require("mavlink", "--mavlink", "pymavlink")
        from pymavlink import mavutil

        if not (link := _LINK.fullmatch(address)):
            raise InputError(
                f"{address} is no MAVLink address. Give udpin:HOST:PORT, udpout:HOST:PORT, "
                "tcp:HOST:PORT, or a serial port such as /dev/ttyTHS1,921600."
            )
        self._names = mavutil.mavlink
        try:
            with redirect_stdout(sys.stderr):
                self._link = mavutil.mavlink_connection(
                    link[1] or link[2],
                    baud=int(link[3] or 57600),
                    source_system=1,
                    source_component=self._names.MAV_COMP_ID_ONBOARD_COMPUTER,
                )
        except (OSError, OverflowError, ImportError) as error:
            raise InputError(f"Cannot open {address}: {error}. Check the address.") from None
        # Of a closed TCP link, pymavlink would print this on standard output, for ever.
        self._link.handle_eof = self._link.handle_disconnect = _closed
        self._autopilot: tuple[int, int] | None = None
        self._fix: tuple[float, Position] = (-math.inf, ())
        self._sent: dict[str, float] = {}
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._located, self._closing = threading.Event(), threading.Event()
        self._talker = threading.Thread(target=self._talk, name="mavlink", daemon=True)

    def __enter__(self) -> Self:
        self._talker.start()
        if not self._located.wait(_FIRST_SECONDS):
            say("The vehicle has given no position yet. Findings go without one until it does.")
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._talker.join(_STALE_SECONDS)
        self._link.close()

    def position(self) -> Position:
        heard, position = self._fix
        return position if time.monotonic() - heard < _STALE_SECONDS else ()

    def tell(self, report: Report) -> None:
        """A STATUSTEXT for each class of defect, which every ground station shows and logs."""
        defects = [row for row in report.findings if row["status"] == DEFECTIVE]
        place, now = report.picture, time.monotonic()
        where = "no position"
        if place["latitude"] is not None:
            where = f"{place['latitude']:.7f},{place['longitude']:.7f} {place['altitude']:.0f}m"
        for row in defects:
            label, score = row["verdict"] or row["class"], row["verdict_score"] or row["score"]
            if now - self._sent.get(label, -math.inf) >= _REPEAT_SECONDS:
                self._sent[label], rest = now, f" {score:.0%} {where}".encode()
                self._outbox.put(label.encode("ascii", "replace")[: _TEXT_BYTES - len(rest)] + rest)

    def _talk(self) -> None:
        """The one thread that uses the link."""
        beat = -math.inf
        try:
            while not self._closing.is_set() or not self._outbox.empty():
                if time.monotonic() - beat >= 1:
                    beat = time.monotonic()
                    self._announce()
                while not self._outbox.empty():
                    self._link.mav.statustext_send(
                        self._names.MAV_SEVERITY_WARNING, self._outbox.get()
                    )
                if message := self._link.recv_match(blocking=True, timeout=0.05):
                    self._hear(message)
        except OSError as error:
            say(f"The MAVLink link is lost ({error}). The inspection goes on without it.")

    def _announce(self) -> None:
        names, mav = self._names, self._link.mav
        kind, state = names.MAV_TYPE_ONBOARD_CONTROLLER, names.MAV_STATE_ACTIVE
        mav.heartbeat_send(kind, names.MAV_AUTOPILOT_INVALID, 0, 0, state)
        if self._autopilot and not self.position():  # some give it only when asked
            wanted = (names.MAVLINK_MSG_ID_GLOBAL_POSITION_INT, _POSITION_MICROSECONDS, *[0] * 5)
            mav.command_long_send(*self._autopilot, names.MAV_CMD_SET_MESSAGE_INTERVAL, 0, *wanted)

    def _hear(self, message: Any) -> None:
        """The first autopilot that speaks is ours; a shared link may carry others."""
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        flies = kind == "HEARTBEAT" and message.autopilot != self._names.MAV_AUTOPILOT_INVALID
        if self._autopilot is None and (flies or kind == "GLOBAL_POSITION_INT"):
            self._autopilot = sender
            self._link.source_system = self._link.mav.srcSystem = sender[0]
        if kind == "GLOBAL_POSITION_INT" and self._autopilot and sender[0] == self._autopilot[0]:
            position = message.lat / 1e7, message.lon / 1e7, message.alt / 1e3
            if is_a_place(*position[:2]):
                self._fix = time.monotonic(), position
                self._located.set()


def _closed() -> None:
    raise ConnectionError("the other end has closed it")
