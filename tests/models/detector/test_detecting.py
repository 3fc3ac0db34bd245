from functools import partial

import cv2
import numpy as np
import pytest
import torch

from insulab.datasets.geometry import bounds_of
from insulab.datasets.tiles import overlap_for, resized, windows
from insulab.models.detector.detecting import detect
from insulab.models.detector.network import Network
from insulab.models.detector.targets import Found
from insulab.models.ops.boxes import grown

WIDTH, HEIGHT, SIZE = 1600, 200, 320
LEFT, RIGHT = windows(WIDTH, HEIGHT, 1024, overlap_for(SIZE))


class RedFinder(Network):
    """It is surest of the smallest blobs, so the piece that a tile cuts off would win."""

    def __init__(self):
        super().__init__()
        self.register_buffer("device", torch.zeros(()))

    def forward(self, pixels, targets):
        raise NotImplementedError

    def detect(self, pixels, least_score):
        _, _, stats, _ = cv2.connectedComponentsWithStats((pixels[0, ..., 0] > 190).byte().numpy())
        rows = [[x + w / 2, y + h / 2, w, h, 0] for x, y, w, h, _ in stats[1:].tolist()]
        boxes = torch.tensor(rows).reshape(-1, 5)
        masks = torch.zeros(len(boxes), 32, 32)
        masks[:, 8:24, 8:24] = 1
        labels, scores = torch.ones(len(boxes), dtype=torch.long), 1 / boxes[:, 2]
        return [Found(boxes, boxes, labels, scores, grown(boxes, 2), masks)]


def found_in(settings, *blobs, zoom=1):
    pixels = np.zeros((HEIGHT * zoom, WIDTH * zoom, 3), np.uint8)
    for left, top, right, bottom in blobs:
        pixels[top:bottom, left:right, 0] = 255
    size, at = pixels.shape[1::-1], partial(resized, pixels)
    return [one.region for one in detect(RedFinder(), settings, ["broken"], size, at)]


@pytest.mark.parametrize("seam", [RIGHT[0], LEFT[2], 20, WIDTH - 20])
@pytest.mark.parametrize("zoom", [1, 2])
def test_a_small_object_on_a_seam_or_an_edge_is_found_once_and_whole(tiny, seam, zoom):
    blob = zoom * np.array([seam - 20, 90, seam + 20, 110])
    [region] = found_in(tiny(size=SIZE, detail=WIDTH), blob, zoom=zoom)
    assert region.bounds == pytest.approx(blob, abs=1)
    assert bounds_of(region.outline) == pytest.approx(blob, abs=2)


def test_an_object_longer_than_a_tile_is_found_in_the_overview(tiny):
    blobs = [(100, 20, 1500, 60), (780, 120, 820, 140)]
    found = found_in(tiny(size=SIZE, detail=WIDTH), *blobs)
    np.testing.assert_allclose(sorted(region.bounds for region in found), blobs, atol=1)


def test_an_empty_photo_has_no_object(tiny):
    assert found_in(tiny()) == []
