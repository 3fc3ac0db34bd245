import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulab.datasets.geometry import bounds_of, corners
from insulab.datasets.sample import Region, RotatedBox
from insulab.datasets.tiles import levels, overlap_for, part_in, windows


def region(*box):
    return Region("broken", bounds_of(corners(RotatedBox(*box))), RotatedBox(*box))


@given(st.integers(1, 900), st.integers(1, 900), st.floats(0, 1), st.floats(0, 1))
def test_tiles_cover_the_photo_and_a_small_object_is_whole_in_one(width, height, x, y):
    tiles, covered = np.array(windows(width, height, 128, 32)), np.zeros((height, width), bool)
    for left, top, right, bottom in tiles:
        covered[top:bottom, left:right] = True
    assert covered.all()
    assert (tiles[:, 2:] - tiles[:, :2] <= 128).all()
    corner = np.array([x * max(0, width - 32), y * max(0, height - 32)])
    far = np.minimum(corner + 32, (width, height))
    assert ((tiles[:, :2] <= corner) & (tiles[:, 2:] >= far)).all(axis=1).any()


@given(st.integers(30, 9000), st.floats(2, 9000))
def test_some_level_seeks_every_size_and_a_tile_can_hold_it(side, length):
    overview, *finer = found = levels(side, side // 2, 320, 4096)
    assert overview.scale * side == pytest.approx(320)
    assert any(level.seeks(RotatedBox(0, 0, length, 1)) for level in found)
    for level in finer:
        assert level.scale <= 1 + 1e-9
        assert not level.seeks(RotatedBox(0, 0, overlap_for(320) / level.scale, 1))


def test_a_photo_little_larger_than_a_view_is_not_tiled():
    assert len(levels(400, 300, 320, 4096)) == len(levels(4000, 3000, 320, 0)) == 1
    assert [level.scale for level in levels(640, 360, 320, 4096)] == [0.5, 1]


def test_a_sliver_of_an_object_is_an_area_to_ignore():
    sliver = part_in(region(110, 50, 40, 10), 100, 100)
    assert (sliver.crowd, sliver.bounds) == (True, (90, 45, 100, 55))
    most = part_in(region(10, 50, 40, 10), 100, 100)
    assert not most.crowd
    assert most.box == pytest.approx((15, 50, 30, 10, 0))
    assert part_in(region(150, 50, 40, 10), 100, 100) is None


def test_the_bounds_of_a_tilted_string_shrink_to_what_is_in_view():
    half = part_in(region(100, 100, 200, 2, 45), 100, 200)
    assert half.bounds == pytest.approx((29, 99, 100, 171), abs=1)
