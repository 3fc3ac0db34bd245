import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path
from torchvision.ops import box_convert

from insulab.datasets.geometry import (
    area,
    bounds_of,
    clip_polygon,
    corners,
    moved,
    outline_in,
    rasterise,
    tightest_box,
    trace,
)
from insulab.datasets.sample import Region, RotatedBox

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
places, sides = st.floats(-200, 200), st.just(40.0) | st.floats(2, 200)
angles = st.sampled_from([0.0, 45.0, -45.0, 90.0]) | st.floats(-360, 360)
boxes = st.builds(RotatedBox, places, places, sides, sides, angles)
poses = st.tuples(st.sampled_from([-1, 1]), st.sampled_from([-1, 1]), st.sampled_from([-1, 1]))


@seeded
@given(boxes)
def test_corners_agree_with_torchvision(box):
    expected = box_convert(torch.tensor([box]), "cxcywhr", "xyxyxyxy").reshape(4, 2)
    np.testing.assert_allclose(corners(box), expected, atol=1e-2)


def test_a_positive_angle_lifts_the_right_end():
    top_left, top_right, *_ = corners(RotatedBox(0, 0, 100, 10, 30))
    assert top_right[1] < top_left[1]


@seeded
@given(boxes)
def test_the_tightest_box_of_corners_has_those_corners(box):
    found = tightest_box(corners(box))
    gaps = np.linalg.norm(corners(found)[:, None] - corners(box), axis=2)
    assert gaps.min(axis=0).max() < 0.02
    assert -45 <= found.angle <= 45


def test_an_upright_box_stays_upright():
    assert tightest_box([[0, 0], [4, 0], [4, 10], [0, 10]]) == (2, 5, 4, 10, 0)


@seeded
@given(boxes, places)
def test_the_two_sides_of_a_cut_add_up(box, x):
    left = clip_polygon(corners(box), (-999, -999, x, 999))
    right = clip_polygon(corners(box), (x, -999, 999, 999))
    assert area(left) + area(right) == pytest.approx(box.w * box.h, rel=1e-3)
    assert (left[:, 0] <= x + 1e-3).all()


@seeded
@given(arrays(bool, (7, 9)))
def test_traced_polygons_hold_exactly_the_pixels_of_the_mask(mask):
    centres = np.argwhere(np.ones_like(mask))[:, ::-1] + (0.501, 0.502)
    inside = np.zeros(mask.size, bool)
    for polygon in trace(mask):
        inside |= Path(polygon).contains_points(centres)
    np.testing.assert_array_equal(inside.reshape(mask.shape), mask)
    assert sum(map(area, trace(mask))) == mask.sum()


@seeded
@given(boxes, poses, st.floats(0.2, 3), places)
def test_a_box_survives_mirrors_quarter_turns_and_zooms(box, pose, zoom, shift):
    axes = zoom * np.diag(pose[:2])[:: pose[2]]
    region = Region("broken", bounds_of(corners(box)), box, (corners(box),))
    there = moved(region, np.column_stack([axes, (shift, 7)]))
    expected = corners(box) @ axes.T + (shift, 7)
    np.testing.assert_allclose(there.outline[0], expected, atol=0.01)
    assert np.linalg.norm(corners(there.box)[:, None] - expected, axis=2).min(axis=0).max() < 0.05
    assert there.bounds == pytest.approx(bounds_of(expected), abs=0.01)


def test_a_mask_lies_in_its_frame():
    frame = RotatedBox(0, 0, 40, 20, 90)  # its own right end is at the top of the screen
    top_right = np.float32([[0, -20], [10, -20], [10, 0], [0, 0]])
    assert rasterise([top_right], frame, 2).tolist() == [[0, 0], [0, 1]]


@seeded
@given(boxes.filter(lambda box: min(box.w, box.h) > 20))
def test_an_outline_survives_being_a_mask(box):
    triangle, frame = corners(box)[:3], box.grown(1.25)
    mask = rasterise([triangle], frame, 56)
    [outline] = outline_in(mask.astype(np.float32), frame)
    assert area(outline) == pytest.approx(area(triangle), rel=0.05)
    assert (rasterise([outline], frame, 56) != mask).mean() < 0.02


def test_a_map_of_doubts_has_no_outline():
    assert outline_in(np.full((28, 28), 0.4, np.float32), RotatedBox(0, 0, 9, 9)) == ()
