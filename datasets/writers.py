"""Label files in COCO, Labelme and YOLO form. Each writer yields names and contents."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from insulab.datasets.formats.labelme import CROWD
from insulab.datasets.geometry import area, corners, join
from insulab.datasets.sample import SPLITS, Dataset, Photo, Polygon, Region

Files = Iterator[tuple[str, bytes]]
Paths = Mapping[str, str]  # where each photo is, below the output folder


def coco(dataset: Dataset, paths: Paths) -> Files:
    ids = {name: number for number, name in enumerate(_region_classes(dataset), start=1)}
    for split in (*SPLITS, None):
        photos = [photo for photo in dataset.photos if photo.split == split]
        if not photos:
            continue
        images, annotations = [], list[dict[str, Any]]()
        for number, photo in enumerate(photos, start=1):
            image = {
                "id": number,
                "file_name": paths[photo.name].removeprefix(
                    posixpath.join("images", split or "", "")
                ),
                "width": photo.width,
                "height": photo.height,
                "group": photo.group,
            }
            images.append(image if photo.label is None else image | {"photo_class": photo.label})
            for region in photo.regions:
                owner = {"id": len(annotations) + 1, "image_id": number}
                annotations.append(owner | {"category_id": ids[region.label]} | _annotation(region))
        content = {
            "info": {"synthetic": dataset.synthetic},
            "licenses": [],
            "images": images,
            "annotations": annotations,
            "categories": [{"id": number, "name": name} for name, number in ids.items()],
        }
        yield f"annotations/instances_{split or 'all'}.json", json.dumps(content).encode()


def _annotation(region: Region) -> dict[str, Any]:
    left, top, right, bottom = region.bounds
    polygons = _polygons(region) if region.outline or region.box.angle else ()
    annotation = {
        "bbox": _rounded([left, top, right - left, bottom - top]),
        "segmentation": [_rounded(polygon.ravel()) for polygon in polygons],
        "area": round(sum(map(area, _polygons(region))), 3),
        "iscrowd": int(region.crowd),
    }
    if polygons and not region.outline:
        annotation["rotated_box"] = _rounded(region.box)
    return annotation


def labelme(dataset: Dataset, paths: Paths) -> Files:
    for photo in dataset.photos:
        yield _with_suffix(paths[photo.name], ".json"), labelme_file(photo, paths[photo.name])


def labelme_file(photo: Photo, path: str) -> bytes:
    """To lie beside the photo at `path`."""
    shapes = []
    for number, region in enumerate(photo.regions):
        kind, parts = "polygon", _polygons(region)
        if not region.outline and not region.box.angle:
            kind, parts = "rectangle", (np.reshape(region.bounds, (2, 2)),)
        shapes += [
            {
                "label": region.label,
                "points": _rounded(part),
                "group_id": number if len(parts) > 1 else None,
                "shape_type": kind,
                "flags": {CROWD: True} if region.crowd else {},
            }
            for part in parts
        ]
    content = {
        "version": "5.0.0",
        "flags": {} if photo.label is None else {photo.label: True},
        "shapes": shapes,
        "imagePath": posixpath.basename(path),
        "imageData": None,
        "imageHeight": photo.height,
        "imageWidth": photo.width,
        "group": photo.group,
    }
    return json.dumps(content, indent=2).encode()


def yolo(dataset: Dataset, paths: Paths) -> Files:
    """Boxes if all objects are upright boxes, else outlines: YOLO's trainers take no mixture."""
    if not _region_classes(dataset) and any(photo.label is not None for photo in dataset.photos):
        return  # YOLO keeps a photo's class in its folder's name
    objects = [r for photo in dataset.photos for r in photo.regions if not r.crowd]
    classes = sorted({region.label for region in objects})
    outlines = any(region.outline or region.box.angle for region in objects)

    def row(photo: Photo, region: Region) -> str:
        given = join(list(_polygons(region))) if outlines else np.reshape(region.box[:4], (2, 2))
        shares = (given / (photo.width, photo.height)).ravel()
        return f"{classes.index(region.label)} {' '.join(f'{share:.6f}' for share in shares)}\n"

    for photo in dataset.photos:
        rows = "".join(row(photo, region) for region in photo.regions if not region.crowd)
        yield _with_suffix(paths[photo.name].replace("images", "labels", 1), ".txt"), rows.encode()
    splits = {photo.split for photo in dataset.photos}
    folders: dict[str, str] = {split: f"images/{split}" for split in SPLITS if split in splits}
    config = {**(folders or {"train": "images"}), "names": dict(enumerate(classes))}
    yield "data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode()


def _region_classes(dataset: Dataset) -> list[str]:
    return sorted({region.label for photo in dataset.photos for region in photo.regions})


def _polygons(region: Region) -> tuple[Polygon, ...]:
    return region.outline or (corners(region.box),)


def _rounded(values: ArrayLike) -> Any:
    return np.asarray(values, np.float64).round(3).tolist()


def _with_suffix(path: str, suffix: str) -> str:
    return posixpath.splitext(path)[0] + suffix
