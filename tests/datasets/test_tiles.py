import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insulab.datasets.geometry import bounds_of, corners
from insulab.datasets.sample import Photo, Region, RotatedBox
from insulab.datasets.tiles import tiles


def photo_with(box, width, height):
    return Photo("a", width, height, "", (Region("broken", bounds_of(corners(box)), box),))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(40, 500), st.integers(40, 500), st.floats(0, 1), st.floats(0, 1))
def test_tiles_cover_the_photo_and_a_small_object_is_whole_in_one(width, height, x, y):
    box = RotatedBox(15 + x * (width - 30), 15 + y * (height - 30), 24, 10, 30)
    covered, wholes = np.zeros((height, width, 3), np.uint8), []
    for tile in tiles(photo_with(box, width, height), size=128, overlap=32):
        assert tile.cut(covered).shape == (min(height, 128), min(width, 128), 3)
        tile.cut(covered)[:] = 1
        wholes += [
            np.add(r.box, (tile.left, tile.top, 0, 0, 0)) for r in tile.regions if not r.crowd
        ]
    assert covered.all()
    assert any(np.allclose(whole, box, atol=0.01) for whole in wholes)


def test_a_sliver_of_an_object_is_an_area_to_ignore():
    left, right = tiles(photo_with(RotatedBox(110, 50, 40, 10), 200, 100), size=100, overlap=0)
    assert (left.regions[0].crowd, left.regions[0].bounds) == (True, (90, 45, 100, 55))
    assert not right.regions[0].crowd
    assert right.regions[0].box == pytest.approx((15, 50, 30, 10, 0))
