"""The lease that keeps two drivers off one run, and the way to ask its holder to stop.

The holder rewrites one file every few seconds. Whoever watches that file stay the same for long
enough may take it over, so no machine's clock is ever compared with another's.
"""

import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import psutil

from insulab.errors import InputError, InsulabError
from insulab.progress import say
from insulab.store.files import Folder

POLL_SECONDS = 1.0
RENEW_SECONDS = 5.0
TRUST_SECONDS = 30.0  # after this long without renewing, the holder asks before it writes
TAKEOVER_SECONDS = 45.0

_LEASE, _STOP = "lease.json", "stop-request"
_RELEASED = b"null"


@dataclass(frozen=True)
class Holder:
    host: str
    pid: int
    since: datetime
    alive: bool

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}, since {self.since:%Y-%m-%d %H:%M:%S} UTC"


@dataclass(frozen=True)
class _Claim:
    """What the lease file holds."""

    token: str
    host: str
    machine: str
    pid: int
    since: float
    renewed: float

    @classmethod
    def parse(cls, data: bytes | None) -> Self | None:
        """None when the run is free. A holder writes whole files, so damage is nobody's claim."""
        try:
            return cls(**json.loads(data or _RELEASED))
        except (TypeError, ValueError):
            return None

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def holder(self, alive: bool) -> Holder:
        return Holder(self.host, self.pid, datetime.fromtimestamp(self.since, UTC), alive)

    def is_recent(self) -> bool:
        return abs(time.time() - self.renewed) < 2 * RENEW_SECONDS

    def is_dead_here(self) -> bool:
        if self.machine != _machine():
            return False
        try:
            return bool(psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE)
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)


class Lease:
    """Held inside `with`. `on_stop` is called once, from another thread, when someone asks the
    holder to stop or when the lease is lost.
    """

    def __init__(self, run: Folder, on_stop: Callable[[], None] = lambda: None) -> None:
        self._run = run
        self._on_stop = on_stop
        self._token = secrets.token_hex(16)
        self._lost = False
        self._renewing = threading.Lock()
        self._closing = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="lease", daemon=True)

    def __enter__(self) -> Self:
        while True:
            found = self._run.read_or_none(_LEASE)
            if other := _Claim.parse(found):
                if other.token == self._token:
                    break
                if not self._has_lapsed(other):
                    continue
            now = time.time()
            self._claim = _Claim(
                self._token, socket.gethostname(), _machine(), os.getpid(), now, now
            )
            self._renewed = time.monotonic()
            if self._run.swap(_LEASE, found, self._claim.encode()):
                break
        self._keeper.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._keeper.join(RENEW_SECONDS)  # with the storage away, the lease just lapses

    def check(self) -> None:
        """Raise unless this process may still write to the run. Usually asks no storage."""
        self._renew_if_older_than(TRUST_SECONDS)
        if self._lost:
            raise InsulabError(
                f"This process lost its lease on {self._run}: another driver took the run over, "
                f"or its folder was deleted. See `insulab status {self._run}`."
            )

    def _has_lapsed(self, other: _Claim) -> bool:
        """True if `other` is dead, False if the lease has changed hands; raises if it lives."""
        if other.is_dead_here():
            return True
        if not (other.machine == _machine() and other.is_recent()):
            say(
                f"{self._run} was last held by {other.holder(True)}. "
                f"Waiting up to {TAKEOVER_SECONDS:.0f} s for a sign of life."
            )
            latest = _watch(self._run, other, TAKEOVER_SECONDS)
            if latest is None or latest == other or latest.token != other.token:
                return latest == other
        raise in_use(self._run, str(other.holder(True)))

    def _keep(self) -> None:
        told = False
        while not self._closing.wait(POLL_SECONDS):
            asked = False
            with suppress(InsulabError):  # `check` reports storage that stays away
                asked = self._run.read_or_none(_STOP) == self._token.encode()
                self._renew_if_older_than(RENEW_SECONDS)
            if (asked or self._lost) and not told and not self._closing.is_set():
                told = True
                self._on_stop()
        with self._renewing, suppress(InsulabError):
            self._lost = True
            if self._replace_own(_RELEASED) and told:
                self._run.delete(_STOP)

    def _renew_if_older_than(self, seconds: float) -> None:
        def is_due() -> bool:
            # The monotonic clock stands still while a laptop sleeps; the other can be set back.
            age = max(time.monotonic() - self._renewed, time.time() - self._claim.renewed)
            return age >= seconds and not self._lost

        if not is_due():
            return
        with self._renewing:
            while is_due():  # again, if the renewal itself was held up for that long
                started, claim = time.monotonic(), replace(self._claim, renewed=time.time())
                self._lost = not self._replace_own(claim.encode())
                self._renewed, self._claim = started, claim

    def _replace_own(self, data: bytes) -> bool:
        """Go by the token in the file: a write of ours that seemed to fail may have landed."""
        while True:
            found = self._run.read_or_none(_LEASE)
            claim = _Claim.parse(found)
            if claim is None or claim.token != self._token:
                return False
            if self._run.swap(_LEASE, found, data):
                return True


def holder(run: Folder) -> Holder | None:
    """Who holds the run, if anyone. Watches for some seconds when that may be a dead driver."""
    claim = _Claim.parse(run.read_or_none(_LEASE))
    if claim is None:
        return None
    if claim.is_dead_here():
        return claim.holder(alive=False)
    if claim.is_recent():
        return claim.holder(alive=True)
    latest = _watch(run, claim, RENEW_SECONDS + 2 * POLL_SECONDS)  # its clock may differ from ours
    return None if latest is None else latest.holder(alive=latest != claim)


def request_stop(run: Folder) -> bool:
    """Ask the present holder, and no later one, to stop. False when nobody holds the run."""
    claim = _Claim.parse(run.read_or_none(_LEASE))
    if claim is not None:
        run.write(_STOP, claim.token.encode())
    return claim is not None


def in_use(run: Folder, user: str) -> InputError:
    return InputError(
        f"{run} is in use by {user}. Wait for it, end it with `insulab stop {run}`, "
        "or give this run another name."
    )


def _watch(run: Folder, claim: _Claim, seconds: float) -> _Claim | None:
    """The lease, once it differs from `claim` or after `seconds`.

    Polls are counted, not time: while the storage is away the holder cannot renew either.
    """
    latest: _Claim | None = claim
    for _ in range(round(seconds / POLL_SECONDS)):
        time.sleep(POLL_SECONDS)
        latest = _Claim.parse(run.read_or_none(_LEASE))
        if latest != claim:
            break
    return latest


def _machine() -> str:
    """Equal where process ids mean the same. Containers can share a host name and not their ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return f"{socket.gethostname()} {psutil.boot_time():.0f}"
