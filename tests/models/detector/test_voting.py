import torch

from insulab.models.detector.voting import voted
from insulab.models.ops import rotated_iou
from insulab.models.ops.boxes import upright


def test_boxes_of_one_class_that_agree_are_averaged_across_the_seam_of_angles():
    agreeing = [[0.0, 0, 40, 20, 88], [0, 4, 40, 20, -84]]
    boxes = torch.tensor([*agreeing, [0, -4, 40, 20, 88], [15, 0, 40, 20, 88]])
    scores, kinds = torch.tensor([0.6, 0.2, 0.5, 0.5]), torch.tensor([0, 0, 1, 0])
    rotated, bounds = voted(boxes, upright(boxes), scores, kinds, torch.tensor([0]))
    assert rotated_iou(rotated, torch.tensor([[0.0, 1, 40, 20, 90]])) > 0.999
    torch.testing.assert_close(bounds[0, [0, 1, 4]], torch.tensor([0.0, 1, 0]))


def test_boxes_that_all_score_zero_count_alike():
    boxes, zeros = torch.tensor([[0.0, 0, 40, 20, 0], [0, 4, 40, 20, 0]]), torch.zeros(2)
    rotated, _ = voted(boxes, boxes, zeros, zeros.long(), torch.tensor([0]))
    assert rotated.tolist() == [[0, 2, 40, 20, 0]]
