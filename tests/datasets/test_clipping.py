from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulab.datasets.clipping import Span, clip, patch_count


@pytest.mark.parametrize(
    ("width", "height", "k", "count"),
    [
        (400, 100, 1.3, 3),
        (100, 400, 1.3, 3),
        (100, 100, 1.3, 1),
        (390, 100, 1.3, 3),
        (389, 100, 1.3, 2),
        (400, 100, 1.0, 4),
        (27, 1, 2.0, 13),
    ],
)
def test_patch_counts_worked_out_by_hand(width, height, k, count):
    assert patch_count(width, height, k) == count


def test_overlap_lengthens_patches_within_the_string():
    assert clip(400, 100, 2) == [(0, 0.5), (0.5, 1)]
    assert clip(400, 100, 2, overlap=0.5) == [(0, 0.75), (0.25, 1)]


@given(st.integers(1, 2000), st.integers(1, 2000), st.floats(1, 5), st.floats(0, 1))
def test_patches_cover_the_whole_string_and_no_more(width, height, k, overlap):
    spans = clip(width, height, k, overlap)
    assert len(spans) == patch_count(width, height, k)
    assert (spans[0].start, spans[-1].end) == (0, pytest.approx(1))
    assert all(after.start <= before.end + 1e-12 for before, after in pairwise(spans))


def test_sharing_is_measured_on_the_shorter_span():
    assert Span(0, 0.5).shared(Span(0.4, 0.6)) == pytest.approx(0.5)
    assert Span(0.2, 0.3).shared(Span(0, 1)) == 1
    assert Span(0, 0.5).shared(Span(0.5, 0.5)) == 0
