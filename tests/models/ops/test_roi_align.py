import pytest
import torch
from torch.testing import assert_close
from torchvision.ops import box_convert, roi_align

from insulab.errors import InputError
from insulab.models.ops import rotated_roi_align, sampling


def noise(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(2))


def crops_and_gradient(align, features, *arguments, **options):
    features = features.clone().requires_grad_()
    crops = align(features, *arguments, **options)
    return crops, *torch.autograd.grad(crops, features, noise(*crops.shape).to(crops))


@pytest.fixture
def rois(random_boxes):
    """Boxes of two images, in no order; some cross the border and some lie outside."""
    boxes = random_boxes(60, field=70, sides=(0.5, 40)) - torch.tensor([10, 10, 0, 0, 0])
    return torch.cat([torch.arange(60)[:, None] % 2, boxes], dim=1)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("sampling_ratio", [-1, 1, 2])
def test_at_angle_zero_equals_torchvision(sampling_ratio, dtype, layout, rois, device):
    features = noise(2, 5, 19, 24).to(device, dtype, memory_format=layout)
    rois[:, 5] = 0
    rois[0, 1:5] = torch.tensor([20, 20, 0, 8])  # no area
    rois = rois.to(device, dtype)
    upright = torch.cat([rois[:, :1], box_convert(rois[:, 1:5], "cxcywh", "xyxy")], dim=1)
    settings = ((3, 5), 0.5, sampling_ratio)
    ours = crops_and_gradient(rotated_roi_align, features, rois, *settings)
    theirs = crops_and_gradient(roi_align, features, upright, *settings, aligned=True)
    assert_close(ours, theirs, rtol=0, atol=1e-4 if dtype == torch.float32 else 1e-11)
    assert ours[0].is_contiguous(memory_format=layout)


@pytest.mark.parametrize("quarters", [-1, 1, 2])
def test_a_right_angle_turns_the_picture(quarters):
    features = noise(1, 2, 6, 6)
    box = torch.tensor([[3, 3, 6, 6, 90 * quarters]])
    assert_close(rotated_roi_align(features, [box], 6), features.rot90(-quarters, (2, 3)))


@pytest.mark.parametrize("sampling_ratio", [-1, 2])
def test_each_bin_of_a_ramp_reads_its_own_position(sampling_ratio, random_boxes, device):
    centres = torch.arange(80, dtype=torch.float64) + 0.5
    ramps = torch.stack(torch.meshgrid(centres, centres, indexing="xy"))[None]
    boxes = random_boxes(40, field=20, sides=(1, 30)) + torch.tensor([30, 30, 0, 0, 0])
    crops = rotated_roi_align(ramps.to(device), [boxes.to(device)], 2, 1, sampling_ratio).cpu()
    half = torch.cat([boxes[:, :2], boxes[:, 2:4] / 2, boxes[:, 4:]], dim=1)
    corners = box_convert(half, "cxcywhr", "xyxyxyxy").view(-1, 4, 2)  # clockwise from top left
    assert_close(crops.flatten(2).mT[:, [0, 1, 3, 2]], corners)


def test_gradients_of_turned_boxes_match_finite_differences(rois, device):
    features, rois = noise(2, 1, 5, 6).to(device).requires_grad_(), rois[:8].to(device)
    assert torch.autograd.gradcheck(lambda x: rotated_roi_align(x, rois, 2, 0.125), features)


def test_small_batches_change_nothing(rois, monkeypatch):
    whole = crops_and_gradient(rotated_roi_align, noise(2, 3, 40, 40), rois, 3)
    monkeypatch.setattr(sampling, "SAMPLES_AT_ONCE", 500)
    assert_close(crops_and_gradient(rotated_roi_align, noise(2, 3, 40, 40), rois, 3), whole)


def test_a_list_holds_the_boxes_of_each_image(rois):
    features = noise(3, 2, 40, 40)
    listed = rotated_roi_align(features, [rois[::2, 1:], rois[:0, 1:], rois[1::2, 1:]], 3)
    rois[1::2, 0] = 2
    assert_close(listed, rotated_roi_align(features, torch.cat([rois[::2], rois[1::2]]), 3))


@pytest.mark.parametrize("form", [[], [(0, 5)], (0, 6)], ids=str)
def test_no_boxes_give_no_crops_and_a_zero_gradient(form, device):
    features = noise(1, 3, 8, 8).to(device)
    boxes = features.new_empty(form) if form == (0, 6) else [features.new_empty(s) for s in form]
    crops, gradient = crops_and_gradient(rotated_roi_align, features, boxes, (2, 4))
    assert crops.shape == (0, 3, 2, 4)
    assert torch.equal(gradient, torch.zeros_like(features))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
def test_autocast_keeps_the_dtype_and_exact_positions(dtype, rois, device):
    features, rois = noise(2, 4, 40, 700).to(device, dtype), rois.to(device, torch.float32)
    rois[:, 1] += 600  # where bfloat16 counts in fours
    with torch.autocast(device.type, torch.float16 if dtype == torch.float16 else torch.bfloat16):
        ours = crops_and_gradient(rotated_roi_align, features, rois, 3)
    exact = crops_and_gradient(rotated_roi_align, features.float(), rois, 3)
    tolerance = 2 * torch.finfo(dtype).eps
    assert_close(ours, [t.to(dtype) for t in exact], rtol=tolerance, atol=tolerance)


def test_the_crops_can_be_changed_in_place(rois):
    features = noise(2, 3, 9, 9).contiguous(memory_format=torch.channels_last)
    in_place = crops_and_gradient(lambda x: rotated_roi_align(x, rois, 2).relu_(), features)
    assert_close(
        in_place, crops_and_gradient(lambda x: rotated_roi_align(x, rois, 2).relu(), features)
    )


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("column", range(5))
def test_a_box_that_is_not_finite_spoils_only_its_own_crop(column, value):
    boxes = torch.tensor([[4.0, 4, 3, 3, 20]] * 2)
    boxes[0, column] = value
    spoiled, sound = rotated_roi_align(noise(1, 2, 8, 8), [boxes], 2)
    assert spoiled.isnan().all()
    assert sound.isfinite().all()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"input": torch.ones(3, 8, 8)}, "`input` is"),
        ({"input": torch.ones(1, 3, 8, 8, dtype=torch.uint8)}, "floating-point"),
        ({"boxes": torch.ones(2, 5)}, "image, cx, cy"),
        ({"boxes": [torch.ones(2, 4)]}, r"`boxes\[0\]` has shape"),
        ({"boxes": torch.ones(2, 6)}, "names image 1, but `input` holds 1"),
        ({"boxes": [torch.tensor([[4, 4, 1e30, 1e30, 0]])]}, "Box 0 needs over"),
        ({"output_size": (2, 0)}, "at least one bin"),
    ],
)
def test_bad_arguments_are_named(wrong, message):
    good = {"input": torch.ones(1, 3, 8, 8), "boxes": [torch.ones(2, 5)], "output_size": 2}
    with pytest.raises(InputError, match=message):
        rotated_roi_align(**good | wrong)
