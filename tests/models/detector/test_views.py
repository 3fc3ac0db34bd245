import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from insulab.datasets.geometry import rasterise
from insulab.datasets.sample import RotatedBox
from insulab.models.detector.targets import MASK_FRAME, Targets, is_ignored, reframed
from insulab.models.ops.boxes import grown

PHOTOS = [((400, 300), ("outline", "outline")), ((240, 400), ("outline", "outline"))]


@pytest.mark.parametrize("rotation", [True, False])
def test_pixels_boxes_and_masks_stay_aligned_under_augmentation(task_of, monkeypatch, rotation):
    monkeypatch.setattr("insulab.models.detector.views.recoloured", lambda pixels, _: pixels)
    task, checked = task_of(PHOTOS, size=128, rotation=rotation), 0
    for epoch, index in np.ndindex(8, task.size("train")):
        [pixels], _, *parts = task.batch("train", [index], (0, epoch))
        own, (height, width, _) = Targets(*parts), pixels.shape
        red, green, _ = pixels.float().unbind(2)
        for number, label in enumerate(own.labels):
            painted = (green - red if label == 1 else red - green) > 100
            frame = grown(own.boxes[[number]], MASK_FRAME)
            view = torch.tensor([[width / 2, height / 2, width, height, 0]])
            mask = reframed(own.masks[[number]], frame, view, height, width)[0] > 0.5
            assert (mask & painted).sum() / (mask | painted).sum() > 0.8
            places = painted.nonzero().flip(1).float()
            low, high = places.amin(0), places.amax(0) + 1
            seen = torch.cat([(low + high) / 2, high - low])
            assert ((own.bounds[number, :4] - seen).abs() <= 4).all()
            checked += 1
    assert checked > 25


def test_a_view_depends_only_on_its_index_and_the_seed(task_of):
    task = task_of()
    alone, together = (task.batch("train", indices, (0, 1)) for indices in ([1], [0, 1]))
    for own, joined in zip(alone, together, strict=True):
        assert torch.equal(own, joined[len(joined) - len(own) :])
    assert not torch.equal(alone[0], task.batch("train", [1], (0, 2))[0])


def test_denoising_smooths_the_view(task_of):
    sharp, smooth = (task_of(denoise=d).batch("val", [0], None)[0].float() for d in (0, 2))
    assert smooth.diff(dim=1).abs().max() < sharp.diff(dim=1).abs().max() / 2


@given(st.floats(-180, 180), st.floats(-180, 180), st.floats(-5, 5))
def test_a_reframed_mask_is_the_one_drawn_in_that_frame(region, angle, other, shift):
    shape = region("broken", (50, 40, 40, 20, angle))
    frame, to = shape.box.grown(MASK_FRAME), RotatedBox(50 + shift, 40 - shift, 60, 50, other)
    mask = torch.from_numpy(rasterise(shape.outline, frame, 56))[None]
    seen = reframed(mask, torch.tensor([frame]), torch.tensor([to]), 56, 56)[0].numpy() > 0.5
    drawn = rasterise(shape.outline, to, 56) > 0
    assert (seen & drawn).sum() / (seen | drawn).sum() > 0.92


def test_a_box_is_ignored_when_most_of_it_lies_in_an_area():
    boxes = torch.tensor([[x, 0.0, 10, 10, 0] for x in (0, 49, 51, 200)])
    assert is_ignored(boxes, torch.tensor([[0.0, 0, 100, 100, 0]])).tolist() == [1, 1, 0, 0]
    assert not is_ignored(boxes, torch.zeros(0, 5)).any()
