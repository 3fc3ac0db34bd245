import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from insulab.datasets.geometry import bounds_of, corners, upright_box
from insulab.datasets.sample import RotatedBox
from insulab.models.detector.coder import decode, encode, offset_loss
from insulab.models.ops.boxes import lengthwise, upright

places, sides = st.floats(-200, 200), st.just(40.0) | st.floats(8, 200)
angles = st.sampled_from([0.0, 45.0, -45.0, 90.0, -90.0, 135.0, 180.0]) | st.floats(-360, 360)
boxes = st.tuples(places, places, sides, sides, angles).map(lambda box: torch.tensor([box]))


def assert_same_ground(first, second):
    ours, theirs = (torch.from_numpy(corners(RotatedBox(*b[0].tolist()))) for b in (first, second))
    assert torch.cdist(ours, theirs).amin(0).max() < 0.01


def swapped(box):
    return box[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, 90])


@given(boxes, boxes)
def test_a_box_survives_the_coder_with_the_smaller_turn(box, reference):
    offsets = encode(box, reference)
    assert_same_ground(decode(offsets, reference), box)
    assert offsets[0, 4].abs() <= torch.pi / 4 + 1e-5


@given(boxes)
def test_another_spelling_of_the_reference_needs_no_offset(box):
    for same in (box, swapped(box), swapped(swapped(box))):
        assert encode(same, box).abs().max() < 1e-5


def test_offsets_are_in_the_frame_of_the_reference():
    standing, higher = torch.tensor([[50.0, 50, 40, 10, 90], [50, 30, 40, 10, 90]])
    assert encode(higher, standing).tolist() == pytest.approx([0.5, 0, 0, 0, 0], abs=1e-6)


@given(boxes)
def test_lengthwise_and_upright_keep_their_promises(box):
    lying = lengthwise(box)
    assert_same_ground(lying, box)
    assert lying[0, 2] >= lying[0, 3]
    assert lying[0, 4].abs() <= 90
    around = upright_box(bounds_of(corners(RotatedBox(*box[0].tolist()))))
    assert upright(box)[0].tolist() == pytest.approx(around, abs=0.01)


def test_a_wrong_angle_costs_a_string_and_not_a_square():
    given = torch.tensor([[0.0, 0, 80, 10, 0], [0, 0, 20, 20, 0]])
    string, square = offset_loss(torch.zeros(2, 5), given + torch.tensor([0, 0, 0, 0, 20]), given)
    assert square == 0 < string


def test_wild_offsets_give_a_finite_box():
    box = decode(torch.tensor([0, 0, 1e4, -1e4, 0]), torch.tensor([0.0, 0, 10, 10, 0]))
    assert box.isfinite().all()
    assert (box[2:4] > 0).all()
