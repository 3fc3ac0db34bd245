"""What a folder on disk and a prefix on S3 have in common."""

import io
import json
import posixpath
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

from insulab.errors import InputError, InsulabError


class Entry(NamedTuple):
    name: str  # relative to the folder, with forward slashes
    size: int
    stamp: str  # changes when the content does


class Folder(ABC):
    """A picklable, hashable handle on files. `str()` gives the absolute path or the URL."""

    @property
    def local(self) -> Path | None:
        """The path, for a folder on disk."""
        return None

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def read(self, name: str) -> bytes:
        """Raises FileNotFoundError when there is no such file."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Create or replace a file. Readers see all of it or none of it, even after a crash."""

    @abstractmethod
    def swap(self, name: str, expected: bytes | None, data: bytes) -> bool:
        """Write only if the file holds `expected` (None: is absent); say if it now holds `data`.

        Of several callers that expect the same content and bring different data, one succeeds.
        """

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Whether there is a file of this name. A folder is not a file."""

    @abstractmethod
    def is_empty(self) -> bool:
        """True when nothing is at or below this location. Quick, however much is there."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def list(self, prefix: str = "") -> list[Entry]:
        """The files at any depth whose names start with `prefix`, sorted by name."""

    def lies_in(self, other: "Folder") -> bool:
        """Whether this is the other folder or below it, whatever links lead to either."""
        if self.local and other.local:
            return self.local.resolve().is_relative_to(other.local.resolve())
        return f"{self}/".startswith(f"{str(other).rstrip('/')}/")

    def stream(self, name: str, take: Callable[[BinaryIO], None]) -> None:
        """Give `take` the open file; on S3, as it arrives, and anew if it breaks off."""
        take(io.BytesIO(self.read(name)))

    def read_or_none(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except FileNotFoundError:
            return None

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise InputError(
                f"{self / name} is not valid JSON ({error}). Repair it, or restore it from a copy."
            ) from None

    @contextmanager
    def naming_damage(self, name: str, *errors: type[Exception]) -> Iterator[None]:
        """Around reading one of our own files, whose parser raises `errors`."""
        damage: tuple[type[Exception], ...] = (FileNotFoundError, *errors)
        try:
            yield
        except damage:
            raise InputError(
                f"{self / name} is missing or damaged. Restore it from a copy."
            ) from None

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2).encode() + b"\n")

    def check_writable(self) -> None:
        """Write, read, list and delete a file, so that bad storage fails before any work."""
        token = secrets.token_hex(8)
        name = f".write-check-{token}"
        self.write(name, token.encode())
        try:
            if self.read_or_none(name) != token.encode() or not self.list(name):
                raise InsulabError(f"{self} lost a file just written to it. Use other storage.")
            if self.swap(name, None, b""):
                raise InputError(
                    f"{self} ignores conditional writes, so it cannot keep two drivers off one "
                    "run. Upgrade the server, or use other storage."
                )
        finally:
            self.delete(name)

    def _inside(self, name: str) -> str:
        """`name` in its plain form: "" for the folder itself."""
        plain = posixpath.normpath(name)
        if plain.split("/")[0] in ("", "..") or "\0" in plain:
            raise InputError(f"{name!r} is not inside {self}. Use a path within that folder.")
        return "" if plain == "." else plain

    def _split_prefix(self, prefix: str) -> tuple[str, str]:
        """A prefix as whole folders ("" or ending in a slash) and the start of a name in them."""
        parent, start = posixpath.split(prefix)
        return posixpath.join(self._inside(parent), ""), start
