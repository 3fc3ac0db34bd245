"""A folder on a local or network disk."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from insulab.errors import InputError, InsulabError
from insulab.store.folder import Entry, Folder

# Unfinished writes and locks. The leading dot also hides them from Parquet readers.
_PRIVATE = ".insulab-"
_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
_WRONG_PLACE = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}


@dataclass(frozen=True)
class DiskFolder(Folder):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def local(self) -> Path:
        return self.path

    def __truediv__(self, name: str) -> Self:
        return type(self)(self._path(name))

    def read(self, name: str) -> bytes:
        path = self._path(name)
        with _explained("read", path), suppress(*_ABSENT):
            return path.read_bytes()
        raise FileNotFoundError(errno.ENOENT, "No such file", str(path))

    def write(self, name: str, data: bytes) -> None:
        path = self._path(name)
        draft = path.parent / f"{_PRIVATE}{secrets.token_hex(8)}"
        with _explained("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        _sync_names(path.parent)

    def swap(self, name: str, expected: bytes | None, data: bytes) -> bool:
        from filelock import FileLock  # slow to import, and readers never need it

        path = self._path(name)
        with _explained("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.parent / f"{_PRIVATE}lock"):
                found = self.read_or_none(name)
                if found == expected:
                    self.write(name, data)
                return found in (expected, data)

    def exists(self, name: str) -> bool:
        path = self._path(name)
        with _explained("read", path):
            return path.is_file()

    def is_empty(self) -> bool:
        with _explained("list", self.path), suppress(*_ABSENT), os.scandir(self.path) as children:
            return all(child.name.startswith(_PRIVATE) for child in children)
        return not self.exists("")

    def delete(self, name: str) -> None:
        path = self._path(name)
        with _explained("delete", path), suppress(*_ABSENT):
            path.unlink()

    def list(self, prefix: str = "") -> list[Entry]:
        parent, start = self._split_prefix(prefix)
        return sorted(_walk(self.path / parent, parent, start, frozenset()))

    def _path(self, name: str) -> Path:
        return self.path / self._inside(name)


def _walk(path: Path, parent: str, start: str, above: frozenset[Path]) -> Iterator[Entry]:
    """Links are followed, since data sets are often made of them, but never in a circle."""
    with _explained("list", path), suppress(*_ABSENT), os.scandir(path) as children:
        real = path.resolve()
        if real in above:
            return
        for child in children:
            if not child.name.startswith(start) or child.name.startswith(_PRIVATE):
                continue
            if child.is_dir():
                yield from _walk(path / child.name, f"{parent}{child.name}/", "", above | {real})
            elif child.is_file():
                with suppress(FileNotFoundError):  # deleted since the folder was read
                    stat = child.stat()
                    yield Entry(parent + child.name, stat.st_size, str(stat.st_mtime_ns))
            elif child.is_symlink():  # broken: listed, so that whoever wants it finds it missing
                yield Entry(parent + child.name, 0, "broken link")


def _sync_names(folder: Path) -> None:
    """Make a rename survive a power cut, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _explained(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        failed = f"Cannot {verb} {path}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise InsulabError(
                f"{failed}: the disk is full. Free some space and run the same command again."
            ) from None
        if error.errno in _WRONG_PLACE:
            raise InputError(
                f"{failed}: {error.strerror}. Check the path and its permissions."
            ) from None
        raise InsulabError(f"{failed}: {error.strerror or error}.") from None
