"""Random changes of colour, for training."""

import cv2
import numpy as np
from numpy.random import Generator

from insulab.datasets.sample import Pixels


def random_colours(rng: Generator) -> np.ndarray:
    """A 3x4 colour matrix: saturation, hue, white balance, contrast and brightness."""
    saturation = rng.uniform(0.6, 1.4)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.3:  # insulators come in more glazes than one data set shows
        mix = mix[rng.permutation(3)]
    gains = rng.uniform(0.7, 1.3) * rng.uniform(0.92, 1.08, (3, 1))
    return np.column_stack([gains * mix, np.full(3, rng.uniform(-20, 20))])


def recoloured(pixels: Pixels, colours: np.ndarray) -> Pixels:
    return np.asarray(cv2.transform(pixels, colours), np.uint8)
