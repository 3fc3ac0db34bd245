"""Write scenes as a COCO data set."""

import json
from typing import Any

import cv2
import numpy as np

from insulab.datasets.sample import Polygon
from insulab.datasets.synthetic import infrared as thermal
from insulab.datasets.synthetic import scene as daylight
from insulab.datasets.synthetic.layout import STRING
from insulab.datasets.synthetic.string import DEFECTS
from insulab.errors import InputError
from insulab.store.files import Folder

MAX_PHOTOS = 200_000

_LABELS = "annotations.json"


def write(out: Folder, photos: int, seed: int, infrared: bool) -> None:
    if not 1 <= photos <= MAX_PHOTOS:
        raise InputError(f"Cannot draw {photos} photos. Ask for 1 to {MAX_PHOTOS:,}.")
    if seed < 0:
        raise InputError(f"The seed {seed} is negative. Use 0 or more.")
    kind = "synthetic-infrared" if infrared else "synthetic"
    scenes, defects = (thermal.scenes, thermal.FAULTS) if infrared else (daylight.scenes, DEFECTS)
    classes = {name: number for number, name in enumerate((STRING, *defects), start=1)}
    # The names carry the arguments, so the files of an interrupted call show whose they are.
    names = [f"images/{kind}-s{seed}-{n + 1:06d}-of-{photos}.jpg" for n in range(photos)]
    about = "insulab's infrared scenes" if infrared else "insulab's scenes"
    info = {"description": about, "synthetic": True, "photos": photos, "seed": seed}
    _refuse_other_files(out, names, info)

    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (name, scene) in enumerate(zip(names, scenes(seed), strict=False), start=1):
        _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(scene.pixels, cv2.COLOR_RGB2BGR))
        out.write(name, jpeg.tobytes())
        height, width, _ = scene.pixels.shape
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for label, outline in scene.outlines:
            ids = {"id": len(annotations) + 1, "image_id": number}
            annotations.append(ids | _annotation(classes[label], outline))
    categories = [{"id": number, "name": name} for name, number in classes.items()]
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


def _annotation(category: int, outline: Polygon) -> dict[str, Any]:
    corners = outline.astype(np.float64).round(1)
    corner, size = corners.min(axis=0), np.ptp(corners, axis=0).round(1)
    return {
        "category_id": category,
        "segmentation": [corners.ravel().tolist()],
        "bbox": [*corner.tolist(), *size.tolist()],
        "area": round(cv2.contourArea(outline), 1),
        "iscrowd": 0,
    }
