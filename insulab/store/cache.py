"""A bounded disk cache that the processes of a node share.

An entry is one file, which is renamed into place and never changed. Evicting it only removes its
name, so a process that has it mapped reads on undisturbed.
"""

import functools
import hashlib
import math
import mmap
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from insulab.errors import InputError

DEFAULT_GB = 50.0

_END = b"insulab\n"  # entries are not synced, so a power cut can leave one without its end
_TOUCH_SECONDS = 10  # an entry's time of last use is kept to this precision
_BLOCK = 4096


def cached(key: str, make: Callable[[], bytes]) -> memoryview:
    """The bytes stored under `key`, read-only and memory-mapped; `make()` gives them on a miss.

    The key must change whenever the bytes would. Of the processes that miss together, one calls
    `make` and the others wait. A view holds a file descriptor, so ask again rather than keep
    thousands. Bytes for which there is no room are returned without being kept.
    """
    root = _root(os.environ.get("INSULAB_CACHE"))
    name = hashlib.blake2b(os.fsencode(key), digest_size=16).hexdigest()
    path = f"{root}/entries/{name}"  # pathlib would double the cost of a hit
    view = _mapped(path)
    if view is not None:
        return view

    limit = _limit()
    lock = FileLock(root / "locks" / name)
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / "entries").mkdir(exist_ok=True)
        lock.acquire(poll_interval=0.005)
    except OSError as error:
        raise InputError(
            f"Cannot use the cache at {root}: {error.strerror}. "
            "Set INSULAB_CACHE to a writable folder with free space."
        ) from None
    try:
        view = _mapped(path)
        if view is None:
            data = memoryview(make()).toreadonly()
            _store(root, Path(path), data, limit)
            view = _mapped(path) or data
        # Whoever still waits for this lock finds the entry, so the file has done its job.
        Path(lock.lock_file).unlink(missing_ok=True)
        return view
    finally:
        lock.release()


@functools.cache
def _root(chosen: str | None) -> Path:
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("insulab")
    return folder.absolute() / "store-1"  # eviction deletes files, so it gets a folder of its own


def _limit() -> float:
    text = os.environ.get("INSULAB_CACHE_GB") or str(DEFAULT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise InputError(f"INSULAB_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 20.")


def _mapped(path: str) -> memoryview | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return None
    try:
        stat = os.fstat(descriptor)
        size = stat.st_size - len(_END)
        if size < 0 or os.pread(descriptor, len(_END), size) != _END:
            return None
        if time.time() - stat.st_mtime > _TOUCH_SECONDS:
            with suppress(OSError):
                os.utime(descriptor)
        return memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))[:size]
    finally:
        os.close(descriptor)


def _store(root: Path, path: Path, data: memoryview, limit: float) -> None:
    """Keep an entry if there is room. One writer at a time keeps the bound exact."""
    needed = _on_disk(data.nbytes + len(_END))
    tally, draft = root / "used", root / "draft"
    with suppress(OSError), FileLock(root / "lock").acquire(poll_interval=0.002):
        try:
            used = int(tally.read_bytes())
        except (FileNotFoundError, ValueError):
            used = _evict(path.parent, math.inf)
        # The run's own files may be on this disk: leave them as much as the cache takes.
        limit = min(limit, (used + shutil.disk_usage(root).free) / 2)
        if needed > limit:
            return
        if used + needed > limit:
            used = _evict(path.parent, 0.9 * limit - needed)  # a tenth at once, since it scans
        tally.write_text(str(used + needed))  # first, so that a crash can only overcount
        try:
            with draft.open("wb") as file:
                file.writelines((data, _END))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _evict(entries: Path, target: float) -> int:
    """Delete the least recently used entries down to `target` bytes; return what remains."""
    stats = {path: path.stat() for path in entries.iterdir()}
    used = sum(_on_disk(stat.st_size) for stat in stats.values())
    for path in sorted(stats, key=lambda path: stats[path].st_mtime_ns):
        if used <= target:
            break
        path.unlink()
        used -= _on_disk(stats[path].st_size)
    return used


def _on_disk(size: int) -> int:
    return math.ceil(size / _BLOCK) * _BLOCK
