"""Each kind of label, each switch and each baseline, through the task and the one loop."""

import pytest
import torch

from insulab.errors import InputError
from insulab.models.detector.danet import DualAttention
from insulab.models.loop import Trainer, initial_model
from insulab.models.settings import TrainSettings

WIDE = (80, 64)
MIXED = [
    (WIDE, ("outline", "upright", "crowd")),
    ((64, 80), ("rotated", "outline")),
    (WIDE, ()),
]
BASELINES = ["mask-rcnn", "faster-rcnn", "retinanet", "ssd"]
WEIGHTS = ("box_weight", "class_weight", "mask_weight")


def learning(task, indices=None):
    """The model after a backward pass, and the names of the parameters that it reached."""
    model = initial_model(task, 0)
    batch = task.batch("train", indices or range(task.size("train")), (0, 0))
    loss = task.loss(model, batch, "joint")
    loss.backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    assert 0 < loss < 100
    assert all(gradient.isfinite().all() for gradient in gradients.values())
    return model, set(gradients)


def scores_of(task, model):
    with torch.no_grad():
        return task.score(task.predict(model.eval(), "val", slice(None)))


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        pytest.param([(WIDE, ("outline",) * 2)], True, id="outlines"),
        pytest.param([(WIDE, ("rotated",) * 2)], False, id="rotated"),
        pytest.param([(WIDE, ("upright",) * 2)], False, id="upright"),
        pytest.param(MIXED, True, id="mixed"),
        pytest.param([((40, 130), ("outline",) * 2)], True, id="portrait"),
        pytest.param([((12, 9), ("outline",) * 2)], True, id="tiny"),
        pytest.param([((900, 14), ("outline",) * 2)], True, id="sliver"),
    ],
)
def test_every_kind_of_label_and_photo_teaches_every_layer(task_of, photos, masks):
    task = task_of(photos)
    model, reached = learning(task)
    outside = {name for name, _ in model.named_parameters() if ".fpn." not in name}
    assert outside <= reached
    assert (model.masks is not None) == masks == ("mask_ap50" in scores_of(task, model))


def test_a_view_with_no_object_teaches_the_background(task_of):
    _, reached = learning(task_of(MIXED), [2])
    assert {"rpn.outputs.bias", "stages.1.classes.bias"} <= reached


def test_an_area_to_ignore_is_not_taught_as_background(task_of):
    task = task_of(MIXED)
    model, (pixels, sizes, *parts, ignored) = initial_model(task, 0), task.batch("val", [2], None)
    assert task.loss(model, (pixels, sizes, *parts, ignored), "joint") > 0
    sizes[0, -1], everything = 1, torch.tensor([[32.0, 32, 900, 900, 0]])
    assert task.loss(model, (pixels, sizes, *parts, everything), "joint") == 0


@pytest.mark.parametrize(
    ("switch", "shows"),
    [
        ({"deep_stem": False}, lambda m: m.pyramid.resnet.conv1.kernel_size == (7, 7)),
        (
            {"deep_stem": True, "backbone": "resnet18", "freeze": 1},
            lambda m: [p.shape[2:] for p in m.pyramid.resnet.conv1.parameters()].count((3, 3)) == 3,
        ),
        ({"attention": False}, lambda m: not list(m.pyramid.attention.parameters())),
        ({"second_stage": False}, lambda m: len(m.stages) == 1),
        ({"anchors": "usual"}, lambda m: m.rpn.anchors[:, 2:4].prod(1).sqrt().max().round() == 512),
        (
            {"anchors": [[0, 0.5, 30, 9, 9]]},
            lambda m: m.rpn.anchors.tolist() == [[0, 0.5, 30, 9, 9]],
        ),
    ],
)
def test_each_switch_changes_the_model_and_leaves_it_working(task_of, switch, shows):
    task = task_of(**switch)
    model, _ = learning(task)
    assert shows(model)
    assert 0 <= scores_of(task, model)["ap50"] <= 1


@pytest.mark.parametrize("rotation", [True, False])
def test_boxes_lean_only_with_rotation(task_of, rotation):
    task = task_of(rotation=rotation)
    model, _ = learning(task)
    found, _ = model.eval().detect(task.batch("val", [0, 1], None)[0], least_score=0)
    assert len(found.boxes)
    assert (found.boxes[:, 4] % 90 != 0).any() == rotation


def test_each_weight_of_equation_9_scales_its_own_term(task_of):
    task = task_of()
    model, batch, terms = initial_model(task, 0), task.batch("val", [0, 1], None), {}
    model.register_forward_hook(lambda _, __, losses: terms.update(losses))
    plain, fitness = task.loss(model, batch, "joint"), task.fitness(model, batch)
    for weight in WEIGHTS:
        weighted, term = task_of(**{weight: 3}), terms[weight.removesuffix("_weight")]
        assert term > 0.1
        torch.testing.assert_close(weighted.loss(model, batch, "joint"), plain + 2 * term)
        torch.testing.assert_close(weighted.fitness(model, batch), fitness)


def test_the_loss_of_a_batch_is_the_mean_of_its_views(task_of):
    task = task_of(MIXED)
    model = initial_model(task, 0).eval()
    # Ties between proposals would be broken by rounding, which differs with the batch's size.
    torch.nn.init.normal_(model.rpn.outputs.weight, std=0.1)
    batches = (task.batch("train", part, (0, 0)) for part in ([0, 1, 2], [0], [1], [2]))
    together, *alone = (task.loss(model, batch, "joint").item() for batch in batches)
    assert together == pytest.approx(sum(alone) / 3, rel=1e-4)


def test_a_steadier_backbone_gives_the_same_features_from_larger_filters(task_of):
    plain, steady = (initial_model(task_of(steadiness=s), 0).pyramid for s in (1, 5))
    pixels = 255 * torch.rand(2, 64, 64, 3)
    for training in (True, False):
        outputs = (pyramid.train(training)(pixels) for pyramid in (plain, steady))
        torch.testing.assert_close(*outputs, atol=1e-3, rtol=1e-3)
    filters = (pyramid.resnet.layer4[0].conv1.weight for pyramid in (plain, steady))
    torch.testing.assert_close(5 * next(filters), next(filters))


def test_attention_starts_as_the_identity_and_each_gate_opens_it():
    attention, features = DualAttention(16), torch.randn(2, 16, 8, 24)
    mixed = attention(features)
    assert torch.equal(mixed, features)
    mixed.square().sum().backward()
    assert attention.gates.grad.all()


def test_attention_over_a_large_map_survives_float16():
    torch.manual_seed(0)
    attention, features = DualAttention(8).eval(), 4 + torch.rand(1, 8, 64, 80)
    torch.nn.init.ones_(attention.gates)
    with torch.autocast("cpu", torch.float16):
        narrow = attention(features)
    torch.testing.assert_close(narrow.float(), attention(features), atol=0.1, rtol=0)


def test_a_view_in_which_no_box_is_likely_gives_none(task_of):
    model = initial_model(task_of(), 0).eval()
    [found] = model.detect(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))
    assert [len(part) for part in found] == [0] * 6


@pytest.mark.parametrize(
    ("kind", "precision"),
    [("arg", "bfloat16"), *((kind, "float32") for kind in BASELINES)],
)
def test_each_detector_trains_a_step_and_predicts(task_of, kind, precision):
    task = task_of(MIXED, kind=kind)
    model = initial_model(task, 0)
    if kind.endswith("rcnn"):  # their 512 boxes a view would take most of a minute
        heads = model.model.roi_heads
        heads.fg_bg_sampler.batch_size_per_image, heads.detections_per_img = 8, 4
        model.model.rpn._post_nms_top_n["testing"] = 8
    before = model.state_dict()[name := next(iter(dict(model.named_parameters())))].clone()
    epoch = Trainer(task, model, TrainSettings(precision=precision), 0).run_epoch()
    assert epoch.loss > 0
    assert not torch.equal(model.state_dict()[name].cpu(), before)
    assert ("mask_ap50" in epoch.metrics) == (kind in ("arg", "mask-rcnn"))
    assert epoch.metrics["tp"] + epoch.metrics["fn"] == 4


@pytest.mark.parametrize("kind", BASELINES[1:])
def test_a_baseline_predicts_at_the_scale_that_it_learns_at(task_of, kind):
    model, seen = initial_model(task_of(kind=kind), 0).eval(), []

    def look(_, inputs):
        seen.append(inputs[0].shape[2:])
        raise StopIteration

    model.model.backbone.register_forward_pre_hook(look)
    with pytest.raises(StopIteration):
        model.detect(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))
    assert seen == [(64, 64)]


def test_a_baselines_fitness_leaves_its_batch_statistics_alone(task_of):
    task = task_of(kind="ssd")
    model = initial_model(task, 0).eval()
    before = [buffer.clone() for buffer in model.buffers()]
    with torch.no_grad():
        assert task.fitness(model, task.batch("val", [0, 1], None)) > 0
    assert all(map(torch.equal, model.buffers(), before))


def test_photos_without_boxes_are_refused(task_of):
    with pytest.raises(InputError, match="no box or outline"):
        task_of([(WIDE, ())])


def test_a_tiny_model_learns_a_few_photos_by_heart(task_of):
    task = task_of(augment=False)
    trainer = Trainer(task, initial_model(task, 0), TrainSettings(epochs=80), 0)
    for done in range(80):
        trainer.train(done)
    predictions = trainer.predict("val")
    test = task.conclude(predictions, predictions).test
    assert min(test[name] for name in ("ap50", "rotated_ap50", "mask_ap50", "recall")) > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["arg", *BASELINES])
def test_each_detector_trains_and_predicts_on_a_gpu(task_of, kind):
    task = task_of(MIXED, kind=kind)
    trainer = Trainer(task, initial_model(task, 0), TrainSettings(), 0)
    epoch = trainer.run_epoch()
    assert next(trainer.model.parameters()).is_cuda
    assert epoch.metrics["tp"] + epoch.metrics["fn"] == 4
