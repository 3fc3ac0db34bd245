"""Write scenes as a COCO data set."""

import json
from typing import Any

import cv2
import numpy as np

from insulab.datasets.sample import Polygon
from insulab.datasets.synthetic.scene import SIZE, STRING, scenes
from insulab.datasets.synthetic.string import DEFECTS
from insulab.errors import InputError
from insulab.store.files import Folder

MAX_PHOTOS = 200_000

_LABELS = "annotations.json"
_CATEGORIES = {name: number for number, name in enumerate((STRING, *DEFECTS), start=1)}


def write(out: Folder, photos: int, seed: int) -> None:
    if not 1 <= photos <= MAX_PHOTOS:
        raise InputError(f"Cannot draw {photos} photos. Ask for 1 to {MAX_PHOTOS:,}.")
    if seed < 0:
        raise InputError(f"The seed {seed} is negative. Use 0 or more.")
    # The names carry the arguments, so the files of an interrupted call show whose they are.
    names = [f"images/synthetic-s{seed}-{n + 1:06d}-of-{photos}.jpg" for n in range(photos)]
    info = {"description": "insulab's scenes", "synthetic": True, "photos": photos, "seed": seed}
    _refuse_other_files(out, names, info)

    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (name, scene) in enumerate(zip(names, scenes(seed), strict=False), start=1):
        _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(scene.pixels, cv2.COLOR_RGB2BGR))
        out.write(name, jpeg.tobytes())
        images.append({"id": number, "file_name": name, "width": SIZE[0], "height": SIZE[1]})
        for label, outline in scene.outlines:
            ids = {"id": len(annotations) + 1, "image_id": number}
            annotations.append(ids | _annotation(label, outline))
    categories = [{"id": number, "name": name} for name, number in _CATEGORIES.items()]
    labels = {"info": info, "categories": categories, "images": images, "annotations": annotations}
    out.write(_LABELS, json.dumps(labels).encode())  # last, so that it marks a finished set


def _refuse_other_files(out: Folder, names: list[str], info: dict[str, Any]) -> None:
    others = {entry.name for entry in out.list()} - set(names)
    opening = json.dumps({"info": info}).removesuffix("}").encode()
    if _LABELS in others and out.read(_LABELS).startswith(opening):
        others.remove(_LABELS)
    if others:
        raise InputError(
            f"{out} already holds other files, such as {min(others)}. "
            "Write the synthetic scenes to a new or empty folder."
        )


def _annotation(label: str, outline: Polygon) -> dict[str, Any]:
    corners = outline.astype(np.float64).round(1)
    corner, size = corners.min(axis=0), np.ptp(corners, axis=0).round(1)
    return {
        "category_id": _CATEGORIES[label],
        "segmentation": [corners.ravel().tolist()],
        "bbox": [*corner.tolist(), *size.tolist()],
        "area": round(cv2.contourArea(outline), 1),
        "iscrowd": 0,
    }
