"""What is wrong with a data set. Problems are collected, so that one pass shows them all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pydantic import ValidationError

from insulab.errors import InputError

NO_AREA = "left out, as it has no area. Redraw or remove it."

# What CVAT records about every object, and the values of an attribute that is not set.
_BOOKKEEPING = ("occluded", "rotation", "track_id", "keyframe", "score", "is_crowd")
_UNSET = ("", "false", "none", "0")


class Problem(NamedTuple):
    file: str
    cause: str  # with the remedy; the same words for every file that has this problem
    fatal: bool  # it would spoil a search
    detail: str = ""  # what is particular to this file

    @property
    def place(self) -> str:
        return f"{self.file} ({self.detail})" if self.detail else self.file


class Problems(list[Problem]):
    def error(self, file: str, cause: str, detail: str = "") -> None:
        self.append(Problem(file, cause, True, detail))

    def warn(self, file: str, cause: str, detail: str = "") -> None:
        self.append(Problem(file, cause, False, detail))

    def unused(self, file: str, attributes: Iterable[tuple[str, object]]) -> None:
        """Report attributes of objects: some teams mark a defect with one, and not with a class."""
        found = {name for name, value in attributes if str(value).lower() not in _UNSET}
        if names := sorted(found.difference(_BOOKKEEPING)):
            cause = "tags and attributes are not used. If one marks a defect, make it a class."
            self.warn(file, cause, some_of(names))

    @contextmanager
    def catch(self, file: str, detail: str = "") -> Iterator[None]:
        """Record why the block could not read its part of `file`, and carry on after it."""
        try:
            yield
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"])) or "content"
            self.error(file, f"{key}: {first['msg']}. Correct it, or export it again.", detail)
        except UnicodeDecodeError:
            self.error(file, "not UTF-8 text. Save it as UTF-8.", detail)
        except (ValueError, InputError, FileNotFoundError) as error:
            self.error(file, str(error), detail)


def summarise(problems: Iterable[Problem], examples: int = 3) -> list[str]:
    """A line for each cause, with the first few files that have it."""
    places = defaultdict(list)
    for problem in problems:
        places[problem.cause].append(problem.place)
    return [f"{some_of(found, examples)}: {cause}" for cause, found in places.items()]


def some_of(names: Iterable[str], shown: int = 3) -> str:
    names = list(names)
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
