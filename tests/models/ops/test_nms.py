import pytest
import torch
from torchvision.ops import batched_nms, box_convert

from insulab.errors import InputError
from insulab.models.ops import rotated_iou, rotated_nms


def shuffled_scores(count):
    return torch.randperm(count, generator=torch.Generator().manual_seed(1)).double()


@pytest.mark.parametrize("threshold", [0, 0.1, 0.5, 0.7, 1])
@pytest.mark.parametrize("classes", [1, 3])
def test_equals_taking_one_box_at_a_time(threshold, classes, random_boxes, device):
    boxes, scores = random_boxes(400, field=60), shuffled_scores(400)
    idxs = torch.arange(400) % classes
    clash = (rotated_iou(boxes, boxes) > threshold) & (idxs[:, None] == idxs)
    expected = []
    for box in scores.argsort(descending=True).tolist():
        if not clash[box, expected].any():
            expected.append(box)
    given = idxs.to(device) if classes > 1 else None
    assert rotated_nms(boxes.to(device), scores.to(device), threshold, given).tolist() == expected


def test_upright_boxes_agree_with_torchvision(random_boxes):
    boxes = random_boxes(500) * torch.tensor([1, 1, 1, 1, 0])
    scores, idxs = shuffled_scores(500), torch.arange(500) % 2
    expected = batched_nms(box_convert(boxes[:, :4], "cxcywh", "xyxy"), scores, idxs, 0.4)
    assert torch.equal(rotated_nms(boxes, scores, 0.4, idxs), expected)


@pytest.mark.parametrize(("order", "turn"), [([2, 3], 0), ([2, 3], 180), ([3, 2], 90)])
def test_keeps_the_first_of_two_copies(order, turn, random_boxes, device):
    boxes = random_boxes(300, field=1000).float()
    copies = torch.cat([boxes[:, :2], boxes[:, order], boxes[:, 4:] + turn], dim=1)
    both = torch.cat([boxes, copies]).to(device)
    assert rotated_nms(both, torch.ones(600, device=device), 0.99).tolist() == list(range(300))


def test_a_dropped_box_suppresses_nothing():
    chain = torch.tensor([[x, 0.0, 2, 1, 0] for x in range(300)])
    assert rotated_nms(chain, -torch.arange(300.0), 0.3).tolist() == list(range(0, 300, 2))
    assert rotated_nms(chain, -torch.arange(300.0), 0.3, most=70).tolist() == list(range(0, 140, 2))


def test_no_boxes(device):
    kept = rotated_nms(torch.empty(0, 5, device=device), torch.empty(0, device=device), 0.5)
    assert (kept.shape, kept.dtype, kept.device.type) == ((0,), torch.int64, device.type)


def test_bfloat16_under_autocast(random_boxes, device):
    boxes = random_boxes(200).to(device, torch.bfloat16)
    scores = shuffled_scores(200).to(device, torch.bfloat16)
    with torch.autocast(device.type, torch.bfloat16):
        kept = rotated_nms(boxes, scores, 0.3)
    assert torch.equal(kept, rotated_nms(boxes.double(), scores.double(), 0.3))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"boxes": torch.ones(3, 4)}, "`boxes` has shape"),
        ({"scores": torch.ones(2)}, "`scores` has shape"),
        ({"idxs": torch.ones(3, 1)}, "`idxs` has shape"),
        ({"iou_threshold": 50}, "from 0 to 1"),
    ],
)
def test_bad_arguments_are_named(wrong, message):
    good = {"boxes": torch.ones(3, 5), "scores": torch.ones(3), "iou_threshold": 0.5}
    with pytest.raises(InputError, match=message):
        rotated_nms(**good | wrong)
