"""IoU, NMS and RoIAlign for rotated boxes, in plain PyTorch. `boxes.py` draws the convention."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["rotated_iou", "rotated_nms", "rotated_roi_align"]

if TYPE_CHECKING:
    from insulab.models.ops.iou import rotated_iou
    from insulab.models.ops.nms import rotated_nms
    from insulab.models.ops.roi_align import rotated_roi_align
else:

    def __getattr__(name: str) -> object:
        """Load torch only when an operator is asked for."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{name.removeprefix('rotated_')}"), name)
