"""Bundles: a trained model as safetensors and JSON. Nothing in one is ever unpickled."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

from insulab.datasets.copies import copies_of
from insulab.datasets.sample import Photo
from insulab.errors import InputError
from insulab.models.settings import family_of
from insulab.store.files import Folder, open_folder
from insulab.store.tables import FORMAT_VERSION, require_readable

_WEIGHTS, _SEEN, _DESCRIPTION = "model.safetensors", "seen.json", "bundle.json"
_GRAPH = "model.onnx"


def write_bundle(
    folder: Folder, weights: bytes, description: dict[str, Any], seen: Iterable[Photo]
) -> None:
    """`seen` are the photos that trained or tuned the model, which `evaluate` leaves out."""
    folder.write(_WEIGHTS, weights)
    folder.write_json(_SEEN, {p.digest: base64.b64encode(p.signature).decode() for p in seen})
    checksum = hashlib.sha256(weights).hexdigest()
    folder.write_json(_DESCRIPTION, {"format": FORMAT_VERSION, "sha256": checksum, **description})


@dataclass(frozen=True)
class Bundle:
    folder: Folder
    description: dict[str, Any]

    @classmethod
    def open(cls, location: str | PathLike[str]) -> Self:
        """A bundle's folder, or that of the run that holds it."""
        given = open_folder(location)
        folder = next((f for f in (given, given / "model") if f.exists(_DESCRIPTION)), None)
        if folder is None:
            raise InputError(
                f"{given} holds no {_DESCRIPTION}. Give the `model` folder of a run that has "
                "finished training."
            )
        description = folder.read_json(_DESCRIPTION)
        with folder.naming_damage(_DESCRIPTION, KeyError, TypeError):
            require_readable(folder, description["format"])
        return cls(folder, description)

    @property
    def family(self) -> str | None:
        return family_of(self.description["model"])

    @property
    def exported(self) -> bool:
        return "onnx" in self.description

    @property
    def checksum(self) -> str:
        """It tells this model from any other, and from its own exports."""
        return str(self.description.get("onnx", self.description)["sha256"])

    def weights(self) -> bytes:
        return self._checked(_WEIGHTS, self.description["sha256"])

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Around putting the weights into their network."""
        try:
            yield
        except RuntimeError:
            raise InputError(
                f"The weights in {self.folder} do not fit the network that its {_DESCRIPTION} "
                "describes. Undo any edit of that file, or use the insulab that trained it."
            ) from None

    def graph(self) -> bytes:
        """Of an exported bundle."""
        return self._checked(_GRAPH, self.checksum)

    def write_export(self, folder: Folder, graph: bytes, facts: dict[str, Any]) -> None:
        """A copy of this bundle, with its dense part as ONNX too."""
        folder.write(_WEIGHTS, self.weights())
        with self.folder.naming_damage(_SEEN):
            folder.write(_SEEN, self.folder.read(_SEEN))
        folder.write(_GRAPH, graph)
        about = {"sha256": hashlib.sha256(graph).hexdigest(), **facts}
        folder.write_json(_DESCRIPTION, {**self.description, "onnx": about})

    def has_seen(self, photos: Sequence[Photo]) -> set[str]:
        """The names of those that trained or tuned the model, or are copies of such photos."""
        if not self.folder.exists(_SEEN):
            raise InputError(f"{self.folder / _SEEN} is missing. Copy the whole bundle again.")
        seen = self.folder.read_json(_SEEN)
        signatures = [base64.b64decode(signature) for signature in seen.values()]
        copies = copies_of(signatures, photos, self.description["data"]["copy_likeness"])
        return copies | {photo.name for photo in photos if photo.digest in seen}

    def _checked(self, name: str, checksum: str) -> bytes:
        data = self.folder.read_or_none(name)
        if data is None or hashlib.sha256(data).hexdigest() != checksum:
            raise InputError(
                f"{self.folder / name} is missing, damaged or another model's. "
                "If its run was interrupted, resume it; else copy the whole bundle again."
            )
        return data
