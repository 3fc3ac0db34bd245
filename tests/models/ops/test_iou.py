import numpy as np
import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.ops import box_convert, box_iou

from insulab.errors import InputError
from insulab.models.ops import iou, rotated_iou

PAIRS = 10_000  # of each kind


def polygons(boxes):
    cx, cy, w, h, degrees = boxes.T[:, :, None]
    u, v = w / 2 * [-1, 1, 1, -1], h / 2 * [-1, -1, 1, 1]
    points = cx + 1j * cy + (u + 1j * v) * np.exp(-1j * np.radians(degrees))  # y runs down
    return shapely.polygons(np.stack([points.real, points.imag], axis=-1))


def shapely_iou(a, b):
    # Without a grid, GEOS itself now and then loses the whole intersection of coinciding edges.
    first, second = polygons(a), polygons(b)
    common = shapely.area(shapely.intersection(first, second, grid_size=1e-9))
    return common / (shapely.area(first) + shapely.area(second) - common)


def paired_iou(a, b):
    blocks = zip(a.split(100), b.split(100), strict=True)
    return torch.cat([rotated_iou(*block).diagonal() for block in blocks])


def moved(boxes, along, across):
    """Shifted in their own frames, by shares of their sides."""
    shift = (along * boxes[:, 2] + 1j * across * boxes[:, 3]) * np.exp(
        -1j * np.radians(boxes[:, 4])
    )
    return np.column_stack([boxes[:, 0] + shift.real, boxes[:, 1] + shift.imag, boxes[:, 2:]])


def pairs_of(kind):
    rng = np.random.default_rng(list(kind.encode()))
    a = rng.uniform([0, 0, 4, 4, -180], [1000, 1000, 300, 300, 180], (PAIRS, 5))
    noise = rng.normal(size=(PAIRS, 5))
    tiny = noise * 10 ** rng.uniform(-12, -2, (PAIRS, 1))
    share = rng.uniform(-1, 1, PAIRS)
    nearby = np.column_stack([a[:, :2] + 60 * noise[:, :2], rng.permutation(a[:, 2:])])
    match kind:
        case "random":
            return a, nearby
        case "identical":
            return a, a + np.outer(rng.integers(-2, 3, PAIRS), [0, 0, 0, 0, 180])
        case "almost identical":
            return a, a + tiny
        case "sides swapped":
            return a, a[:, [0, 1, 3, 2, 4]] + np.outer(np.sign(share), [0, 0, 0, 0, 90])
        case "sharing two edges":
            return a, moved(a, share, 0) * [1, 1, 0.5, 1, 1]
        case "thin":
            a[:, 3] = a[:, 2] * 10 ** rng.uniform(-5, -2, PAIRS)
            b = moved(a, share / 2, noise[:, 0] / 2)
            b[:, 4] += np.degrees(a[:, 3] / a[:, 2]) * noise[:, 1]
            return a, b
        case "touching":
            return a, moved(a, 1, np.where(noise[:, 0] > 0, share, 1))
        case "on a grid":
            return rng.integers([0, 0, 1, 1, -8], [4, 4, 6, 6, 8], (2, PAIRS, 5)) * [1, 1, 1, 1, 45]
        case "far apart":
            return a, moved(nearby, 0, 10 ** rng.uniform(0, 3, PAIRS))
        case "far from the origin":
            a[:, :2] += 1e5
            nearby[:, :2] += 1e5
            return a, np.where(share[:, None] > 0, nearby, a + tiny)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "kind",
    [
        "random",
        "identical",
        "almost identical",
        "sides swapped",
        "sharing two edges",
        "thin",
        "touching",
        "on a grid",
        "far apart",
        "far from the origin",
    ],
)
def test_agrees_with_shapely(kind, dtype, device):
    a, b = (torch.tensor(boxes, dtype=dtype) for boxes in pairs_of(kind))
    ours = paired_iou(a.to(device), b.to(device))
    assert ours.dtype == dtype
    expected = shapely_iou(a.double().numpy(), b.double().numpy())
    np.testing.assert_allclose(ours.cpu(), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([311.3, 207.9, 120.6, 18.2, 217.4], 1),
        ([311.3, 207.9, 18.2, 120.6, -52.6], 1),
        ([311.3, 207.9, 60.3, 18.2, 37.4], 0.5),
        ([311.3, 207.9, 120.6, 18.2, 127.4], 18.2 / (2 * 120.6 - 18.2)),
    ],
    ids=["half a circle", "sides swapped", "half as long", "a cross"],
)
def test_known_answers(other, expected):
    box = torch.tensor([[311.3, 207.9, 120.6, 18.2, 37.4]])
    assert rotated_iou(box, torch.tensor([other])).item() == pytest.approx(expected, abs=1e-5)


def test_angles_run_counter_clockwise_as_in_torchvision():
    bar, up_and_right = torch.tensor([[0.0, 0, 40, 4, 45]]), torch.tensor([[10.0, -10, 2, 2, 10]])
    assert rotated_iou(bar, up_and_right).item() == pytest.approx(4 / 160)
    assert box_iou(bar, up_and_right, fmt="cxcywhr").item() == pytest.approx(4 / 160, abs=1e-5)


def test_upright_boxes_agree_with_torchvision(random_boxes):
    boxes = random_boxes(80) * torch.tensor([1, 1, 1, 1, 0])
    upright = box_convert(boxes[:, :4], "cxcywh", "xyxy")
    torch.testing.assert_close(rotated_iou(boxes[:30], boxes), box_iou(upright[:30], upright))


def test_a_matrix_built_in_many_batches_misses_no_pair(random_boxes, monkeypatch):
    a, b = random_boxes(70), random_boxes(45)
    monkeypatch.setattr(iou, "CPU_PAIRS", 16)
    expected = shapely_iou(a.numpy().repeat(45, axis=0), np.tile(b, (70, 1))).reshape(70, 45)
    ours = rotated_iou(a, b).numpy()
    np.testing.assert_allclose(ours, expected, atol=1e-8)
    np.testing.assert_array_equal(ours == 0, expected == 0)


places, sides = st.floats(-50, 50), st.floats(0.01, 100)
angles = st.floats(-720, 720) | st.sampled_from([0, 45, 90, 180])
any_box = st.tuples(places, places, sides, sides, angles)


@settings(derandomize=True, deadline=None, database=None)
@given(any_box, any_box)
def test_is_symmetric_bounded_and_survives_a_flip_and_a_turn(a, b):
    boxes = torch.tensor([a, b], dtype=torch.float64)
    ious = rotated_iou(boxes, boxes)
    assert ((ious >= 0) & (ious <= 1)).all()
    torch.testing.assert_close(ious, ious.T)
    assert ious.diagonal().tolist() == pytest.approx([1, 1])
    cx, cy, w, h, degrees = boxes.T
    for columns in ([-cx, cy, w, h, -degrees], [cy, -cx, w, h, degrees + 90]):
        changed = torch.stack(columns, dim=1)
        torch.testing.assert_close(rotated_iou(changed, changed), ious)


@pytest.mark.parametrize(
    "odd", [[5, 5, 0, 4, 0], [5, 5, -4, -4, 0], [5, 5, torch.inf, 4, 0], [5, 5, 4, 4, torch.nan]]
)
def test_a_box_without_a_finite_area_overlaps_nothing(odd):
    boxes = torch.tensor([odd, [5.0, 5, 4, 4, 0]])
    assert rotated_iou(boxes, boxes).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize(("n", "m"), [(0, 3), (3, 0), (0, 0)])
def test_empty_sets(n, m, device):
    ious = rotated_iou(torch.ones(n, 5, device=device), torch.ones(m, 5, device=device))
    assert (ious.shape, ious.device.type) == ((n, m), device.type)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int64], ids=str)
def test_narrow_types_and_autocast_cost_no_precision(dtype, random_boxes, device):
    boxes = random_boxes(30).to(device, dtype)
    with torch.autocast(device.type, torch.bfloat16):
        ious = rotated_iou(boxes, boxes)
    assert torch.equal(ious, rotated_iou(boxes.double(), boxes.double()).float())


def test_upright_rows_are_refused():
    with pytest.raises(InputError, match=r"`boxes2` has shape \(3, 4\).*cx, cy, w, h, degrees"):
        rotated_iou(torch.ones(3, 5), torch.ones(3, 4))
