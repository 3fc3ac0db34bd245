import pytest
import torch

from insulab.models.detector.anchors import (
    STRIDES,
    best_overlaps,
    kmeans_anchors,
    laid_out,
    levels_of,
    usual_anchors,
)
from insulab.models.detector.proposals import propose
from insulab.models.loop import initial_model
from insulab.models.ops import rotated_iou

USELESS = ((0, 0, 4000, 1, 0),) * 15


def test_the_usual_anchors_put_three_on_each_level():
    assert levels_of(usual_anchors()).bincount().tolist() == [3] * 5


def test_kmeans_has_no_seam_at_90_degrees_and_copes_with_few_shapes():
    standing = torch.tensor([[0, 0, 80, 10, 88], [0, 0, 80, 10, -88], [0, 0, 10, 80, 0.0]])
    [anchor] = kmeans_anchors(standing, 1)
    assert anchor.abs().tolist() == pytest.approx([0, 0, 80, 10, 90], abs=0.5)
    assert kmeans_anchors(standing[:1], 15).shape == (15, 5)


def test_the_best_overlap_is_that_of_the_anchors_as_they_are_laid_out():
    anchors, box = torch.tensor([[0.4, -0.3, 60, 60, 0]]), torch.tensor([[71.0, 50, 58, 62, 0]])
    grid = laid_out(anchors, STRIDES[levels_of(anchors)], 16, 16)
    torch.testing.assert_close(best_overlaps(anchors, box), rotated_iou(box, grid).amax(1))


def test_anchors_that_match_nothing_cover_less_and_are_less_fit(task_of):
    fitted, useless = task_of(proposals=256), task_of(proposals=256, anchors=USELESS)
    assert fitted.coverage(fitted.fitted_anchors(15)) > 0.6
    assert fitted.coverage(torch.tensor(USELESS).float()) < 0.1
    batch = fitted.batch("val", [0, 1], None)
    good, bad = (task.fitness(initial_model(task, 0).eval(), batch) for task in (fitted, useless))
    assert good < bad


def test_a_level_that_is_sure_of_itself_leaves_the_others_their_proposals(task_of):
    model = initial_model(task_of(anchors=[[0, 0, 10, 10, 0], [0, 0, 64, 64, 0]]), 0)
    model.rpn.outputs.bias.data[6] = 9
    [guesses] = model.rpn(model.pyramid(torch.zeros(1, 128, 128, 3)))
    boxes, chances = propose(guesses, 6)
    assert (boxes[:, 2] > 30).tolist() == (chances > 0.5).tolist() == [False] * 3 + [True] * 3


def test_without_rotation_tall_objects_still_get_tall_anchors(task_of):
    standing = ((0, 0, 40, 10, 80),)
    model = initial_model(task_of(rotation=False, anchors=standing), 0)
    [guesses] = model.rpn(model.pyramid(torch.zeros(1, 64, 64, 3)))
    tall = torch.tensor([[*guesses.anchors[0, :2], 10, 40, 0]])
    assert rotated_iou(guesses.anchors[:1], tall).item() == pytest.approx(1, abs=1e-4)
