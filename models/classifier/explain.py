"""Grad-CAM: where on a string MGFNet's fused head finds a defect."""

import cv2
import numpy as np
import torch

from insulab.datasets.clipping import WHOLE
from insulab.datasets.patches import Strip, cut_patch
from insulab.datasets.sample import Pixels, RotatedBox
from insulab.models.classifier.examples import spans_of
from insulab.models.classifier.mgfnet import MGFNet
from insulab.models.classifier.settings import ClassifierSettings


def heat_along(
    network: MGFNet,
    settings: ClassifierSettings,
    strip: Strip,
    box: RotatedBox,
    defect: int,
    attention: bool,
) -> np.ndarray:
    """The evidence for one defect over the straightened string, from 0 to 1.

    The three granularities' maps are summed. Without `attention` that module is bypassed.
    """
    size, spans = settings.size, spans_of(box, settings)
    patches = torch.from_numpy(np.stack([cut_patch(strip, span, size) for span in spans]))
    with torch.no_grad():
        maps = network.granularities(patches.to(network.mean.device))
        if attention:
            maps = network.attended(maps)
    with torch.enable_grad():
        logits = network.fuse([m.requires_grad_() for m in maps])[:, defect]
        slopes = torch.autograd.grad(logits.sum(), maps)
    cams = [(m * s.mean((2, 3), keepdim=True)).sum(1) for m, s in zip(maps, slopes, strict=True)]
    chances = logits.sigmoid().tolist()

    width = round(size * box.w / box.h)
    heat = np.zeros((size, width), np.float32)
    for index, span in enumerate(spans):
        part = heat[:, round(span.start * width) : round(span.end * width)]
        grids = (cam[index].detach().cpu().numpy() for cam in cams)
        summed = np.sum([cv2.resize(g - np.median(g), part.shape[::-1]) for g in grids], axis=0)
        # Every patch has a warmest place; it is only as bright as the patch is suspect.
        np.maximum(part, chances[index] * summed / max(summed.max(), 1e-12), out=part)
    return heat


def painted(strip: Strip, heat: np.ndarray) -> Pixels:
    """The straightened string, glowing where it is hot."""
    height, width = heat.shape
    picture = cv2.resize(
        cut_patch(strip, WHOLE, width), (width, height), interpolation=cv2.INTER_AREA
    )
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = 0.7 * heat[..., None]
    return np.asarray((1 - opacity) * picture + opacity * colours, np.uint8)
