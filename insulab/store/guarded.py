"""A run's folder as its driver uses it: nothing is changed without the lease."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from insulab.store.folder import Entry, Folder


@dataclass(frozen=True)
class GuardedFolder(Folder):
    """`guard` is called before each change, and raises if this process may no longer make any."""

    inner: Folder
    guard: Callable[[], None]

    @property
    def local(self) -> Path | None:
        return self.inner.local

    def __str__(self) -> str:
        return str(self.inner)

    def __truediv__(self, name: str) -> Self:
        return replace(self, inner=self.inner / name)

    def read(self, name: str) -> bytes:
        return self.inner.read(name)

    def exists(self, name: str) -> bool:
        return self.inner.exists(name)

    def is_empty(self) -> bool:
        return self.inner.is_empty()

    def write(self, name: str, data: bytes) -> None:
        self.guard()
        self.inner.write(name, data)

    def swap(self, name: str, expected: bytes | None, data: bytes) -> bool:
        self.guard()
        return self.inner.swap(name, expected, data)

    def delete(self, name: str) -> None:
        self.guard()
        self.inner.delete(name)

    def list(self, prefix: str = "") -> list[Entry]:
        return self.inner.list(prefix)
