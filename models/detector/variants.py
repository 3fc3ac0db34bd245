"""Ready variant lists for `insulab compare`: the ARG-Mask RCNN paper's experiments."""

from typing import Any

READY: dict[str, dict[str, dict[str, Any]]] = {
    "detectors": {
        "SSD": {"model.kind": "ssd"},
        "RetinaNet": {"model.kind": "retinanet"},
        "Faster R-CNN": {"model.kind": "faster-rcnn"},
        "Mask R-CNN": {"model.kind": "mask-rcnn"},
        "ARG-Mask RCNN": {"model.kind": "arg"},
    },
    "arg-ablation": {
        "whole": {},
        "7x7 stem": {"model.deep_stem": False},
        "no attention": {"model.attention": False},
        "no rotation": {"model.rotation": False},
        "one box stage": {"model.second_stage": False},
    },
}
