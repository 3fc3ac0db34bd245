import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from insulab.models.catalog import make_task
from insulab.models.classifier.attention import RegionAttention
from insulab.models.classifier.divergence import likeness
from insulab.models.loop import initial_model


def test_attention_worked_out_by_hand():
    attention = RegionAttention(1)
    with torch.no_grad():
        for layer, weight in (
            (attention.query, math.log(3)),
            (attention.key, 1),
            (attention.value, 4),
        ):
            layer.weight.fill_(weight)
            layer.bias.zero_()
    features = torch.tensor([[[[0.0, 1.0]]]])
    assert torch.equal(attention(features), features)  # the gate starts shut
    attention.gate.data.fill_(0.5)
    # The first place weighs the values (0, 4) as 1:1, and the second as 1:3.
    assert attention(features).flatten().tolist() == pytest.approx([0 + 2 / 2, 1 + 3 / 2])


def test_the_kl_term_worked_out_by_hand():
    left, right, even = (torch.tensor([[[row]]]) for row in ([1.0, 0], [0, 1.0], [1.0, 1.0]))
    assert likeness([left, 5 * left, left]).item() == pytest.approx(1, abs=1e-4)
    assert likeness([left, right]).item() == pytest.approx(0, abs=1e-4)
    # Against their mean, (3/4, 1/4): log2(4/3) = 0.4150, and (log2(2/3) + log2(2)) / 2 = 0.2075.
    assert likeness([left, even]).item() == pytest.approx(1 - (0.4150 + 0.2075) / 2, abs=1e-4)


def test_maps_are_compared_on_the_coarsest_grid():
    fine, coarse = torch.tensor([[[[3.0, 1, 0, 0]]]]), torch.tensor([[[[1.0, 0]]]])
    assert likeness([fine, coarse]).item() == pytest.approx(1, abs=1e-4)


def gradients(recipe, data, phase, **changes):
    recipe = recipe.varied({f"model.{key}": value for key, value in changes.items()})
    task = make_task(recipe.model, data)
    model = initial_model(task, 0)
    loss = task.loss(model, task.batch("train", range(6), (0, 0)), phase)
    loss.backward()
    return loss, {name: p.grad for name, p in model.named_parameters() if p.grad is not None}


def parts(names):
    return {".".join(name.split(".")[: 3 if "heads.steps" in name else 2]) for name in names}


@pytest.mark.parametrize(
    ("phase", "stages", "others"),
    [
        ("step1", 2, {"heads.steps.0", "locators.0"}),
        ("step2", 3, {"heads.steps.1", "locators.1"}),
        ("step3", 4, {"heads.steps.2", "locators.2"}),
        ("fusion", 4, {"heads.fusion", "attention.0", "attention.1", "attention.2"}),
    ],
)
def test_what_each_step_of_algorithm_1_changes(tiny_recipe, tiny_data, phase, stages, others):
    _, grads = gradients(tiny_recipe, tiny_data, phase, schedule="progressive", freeze=0)
    assert parts(grads) == {f"stages.{i}" for i in range(stages)} | others


def test_the_joint_loss_is_the_sum_of_the_four_steps(tiny_recipe, tiny_data):
    steps = ("step1", "step2", "step3", "fusion")
    summed = sum(gradients(tiny_recipe, tiny_data, step)[0].item() for step in steps)
    assert gradients(tiny_recipe, tiny_data, "joint")[0].item() == pytest.approx(summed, 1e-5)


def test_switches_take_their_parts_out(tiny_recipe, tiny_data):
    _, grads = gradients(tiny_recipe, tiny_data, "joint", attention=False, locate=0, freeze=2)
    heads = {"heads.fusion", *(f"heads.steps.{i}" for i in range(3))}
    assert parts(grads) == {"stages.2", "stages.3"} | heads


@settings(max_examples=12)
@given(st.sampled_from([0, 1]) | st.floats(0, 1), st.sampled_from([0, 1]) | st.floats(0, 1))
def test_no_alpha_and_beta_give_a_non_finite_loss(tiny_recipe, tiny_data, alpha, beta):
    loss, grads = gradients(tiny_recipe, tiny_data, "joint", alpha=alpha, beta=beta)
    assert 0 <= loss.item() < math.inf
    assert all(grad.isfinite().all() for grad in grads.values())


def test_the_kl_term_is_finite_for_dead_maps():
    maps = [torch.zeros(1, 2, 2, 2, requires_grad=True) for _ in range(3)]
    likeness(maps).sum().backward()
    assert all(features.grad.isfinite().all() for features in maps)
