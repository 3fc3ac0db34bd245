"""The `model` section of a study that finds objects in photos."""

from typing import Annotated, Literal

from pydantic import Field

from insulab.settings import Settings

Side = Annotated[float, Field(ge=1, le=4096)]
Offset = Annotated[float, Field(ge=-0.5, le=0.5)]
Anchor = tuple[Offset, Offset, Side, Side, float]


class DetectorSettings(Settings):
    kind: Literal["arg", "mask-rcnn", "faster-rcnn", "retinanet", "ssd"] = "arg"
    """ARG-Mask RCNN, or one of torchvision's detectors on the same backbone."""
    backbone: str = "resnet18.tv_in1k"
    """A timm ResNet."""
    weights: str = "pretrained"
    """`pretrained`, `random`, or a safetensors file (on disk or S3) with the backbone's weights."""
    freeze: int = Field(1, ge=0, le=4)
    """How many of the ResNet's stages keep their weights; the stem counts with the first."""
    steadiness: float = Field(6, ge=1, le=100)
    """AdamW changes the backbone's filters this many times slower than new layers; SGD, squared."""
    size: int = Field(224, ge=64, le=2048, multiple_of=32)
    """The long side of a training view, and of the whole photo's overview, in pixels."""
    detail: int = Field(1280, ge=0)
    """Small objects are sought in tiles of the photo, shrunk to at most this long side. 0: not."""
    denoise: float = Field(0, ge=0, le=5)
    """The sigma of a Gaussian filter on the input, in pixels."""
    augment: bool = True
    """Zoom, mirror, turn and recolour the training views."""
    deep_stem: bool | None = None
    """Three 3x3 convolutions, or one 7x7. By default the backbone's own; another is untrained."""
    attention: bool = True
    """DANet's position and channel attention after the stem."""
    rotation: bool = True
    """Rotated anchors and boxes. Without it, all are upright."""
    second_stage: bool = True
    """Refine each box from features in its own rotated frame."""
    anchors: Literal["kmeans", "usual"] | Annotated[tuple[Anchor, ...], Field(min_length=1)] = (
        "kmeans"
    )
    """Fitted to the labels, Mask R-CNN's 15, or rows [dx, dy (in cells), w, h, degrees]."""
    channels: int = Field(64, ge=8, le=1024, multiple_of=8)
    """The width of the pyramid and the mask head. Box stages are four times as wide."""
    proposals: int = Field(48, ge=1, le=4000)
    """Proposals kept in a training view. A larger tile gets more."""
    box_weight: float = Field(1.0, ge=0)
    """Lambda 1 of Eq. 9."""
    class_weight: float = Field(1.0, ge=0)
    """Lambda 2 of Eq. 9."""
    mask_weight: float = Field(1.0, ge=0)
    """Lambda 3 of Eq. 9."""
