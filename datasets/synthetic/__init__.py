"""Seeded synthetic scenes of insulator strings, with exact outlines."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from insulab.store.files import Folder


def write_scenes(out: Folder, photos: int, seed: int, *, infrared: bool = False) -> None:
    """Write `photos` JPEGs under images/, then their labels as annotations.json (COCO).

    The folder must be empty, or hold only what the same call wrote before.
    """
    from insulab.datasets.synthetic import coco  # OpenCV loads only when it is needed

    coco.write(out, photos, seed, infrared)
