"""Whether a string shows enough to be judged."""

import math

import cv2
import numpy as np

from insulab.datasets.geometry import lies_in
from insulab.datasets.patches import straighten
from insulab.datasets.sample import Pixels, RotatedBox
from insulab.models.inspection.settings import Options

_THICKNESS = 48  # at which blur is measured, in pixels
_CALM, _AGAIN = 1.0, 2.0  # sigmas: against noise, and of the trial blur
_NOISE = 0.3  # of a slope, in grey levels a pixel
_STEEPEST = 0.98


def doubt(pixels: Pixels, box: RotatedBox, options: Options) -> str | None:
    """Why the string in this lengthwise box cannot be assessed, if it cannot."""
    height, width, _ = pixels.shape
    if not lies_in(box, width, height):
        return "mostly outside the picture"
    if box.h < options.least_thickness:
        return f"too small, at {math.floor(box.h)} px thick"
    return "too blurred" if blur(pixels, box) > options.most_blur else None


def blur(pixels: Pixels, box: RotatedBox) -> float:
    """The sigma of the string's blur along it or across, whichever is more; in thicknesses.

    An edge that is blurred by sigma has a slope that goes as 1 / sigma. So how much of its slope
    survives a further, known blur tells sigma, whatever the contrast.
    """
    strip = straighten(pixels, box, _THICKNESS)
    grey = cv2.cvtColor(strip.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    calm = cv2.GaussianBlur(grey, (0, 0), _CALM)
    height, width = grey.shape
    top, left = int((height - strip.thickness) / 2), int((width - strip.length) / 2)

    def slope(picture: np.ndarray, axis: int) -> float:
        steps = np.diff(picture[top : height - top, left : width - left], axis=axis)
        return float(np.quantile(np.abs(steps), _STEEPEST))

    sigmas = []
    for axis, kernel in enumerate([(1, 13), (13, 1)]):
        before = slope(calm, axis) - _NOISE
        after = slope(cv2.GaussianBlur(calm, kernel, _AGAIN), axis)
        if after >= before:
            return 1.0
        sigmas.append(math.sqrt(max(0, _AGAIN**2 * after**2 / (before**2 - after**2) - _CALM**2)))
    return min(1.0, max(sigmas) / strip.thickness)
