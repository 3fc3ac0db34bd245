"""The `model` section of a study that classifies strings."""

from typing import Literal

from pydantic import Field

from insulab.settings import Settings

NAMED_WEIGHTS = ("pretrained", "random")  # any other value of `weights` is a file


class ClassifierSettings(Settings):
    kind: Literal["mgfnet", "plain", "csra"] = "mgfnet"
    """MGFNet, or a baseline: the backbone with one linear or CSRA head."""
    backbone: str = "resnet18.a1_in1k"
    """A timm ResNet; for a baseline, any timm classifier or `torchvision/NAME`."""
    block_attention: Literal["se", "cbam"] | None = None
    """Add this module, untrained, to each block of a timm ResNet."""
    weights: str = "pretrained"
    """`pretrained`, `random`, or a safetensors file (on disk or S3) with the backbone's weights."""
    freeze: int = Field(0, ge=0, le=4)
    """How many of a ResNet's stages keep their weights; the stem counts with the first."""
    size: int = Field(128, ge=48, le=1024)
    """The side of a patch, in pixels."""
    clipping: bool = True
    """Traversal clipping. Without it, the whole string is squeezed into one patch."""
    k: float = Field(1.3, ge=1)
    """The least ratio of a patch's length to its thickness. A larger k gives fewer patches."""
    overlap: float = Field(0.25, ge=0, le=1)
    """The share by which a patch is lengthened into its neighbours."""
    augment: bool = True
    """Shift, zoom, tilt, mirror and recolour the training patches."""
    balance: float = Field(0.1, ge=0, le=1)
    """Training examples of a class rarer than this are repeated, sqrt(this / its share) times."""
    flips: bool = False
    """Judge each patch by the mean of its four mirror images: better, and four times as slow."""
    schedule: Literal["joint", "progressive"] = "joint"
    """`progressive` is Algorithm 1, four updates a batch; `joint` sums the four losses."""
    attention: bool = True
    """Region relation attention before the fused head."""
    alpha: float = Field(0.8, ge=0)
    """The weight of the fused head's cross-entropy."""
    beta: float = Field(0.2, ge=0)
    """The weight of the KL term; 0 switches it off."""
    locate: float = Field(1.0, ge=0)
    """The weight of a loss on where the outlined defects are. The paper has none: 0."""
    false_alarms: float | None = Field(None, ge=0, lt=1)
    """Flag at most this share of normal validation strings. By default, balance the classes."""
