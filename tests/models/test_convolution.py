import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from insulab.models.classifier.build import build_network
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.convolution import LeanConv2d, by_taps, by_tiles, use_lean_convolutions
from insulab.models.hardware import Hardware


def with_gradients(output, *inputs):
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    return output, *torch.autograd.grad((output * weights).sum(), inputs)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.tuples(st.integers(1, 3), st.integers(1, 10), st.integers(1, 10)), st.integers(1, 3))
def test_both_methods_are_the_usual_convolution(shape, stride):
    torch.manual_seed(0)
    maps = torch.randn(*shape, 3, dtype=torch.float64, requires_grad=True)
    filters = torch.randn(5, 3, 3, 3, dtype=torch.float64, requires_grad=True)
    for step, method in ((stride, lambda *given: by_taps(*given, stride)), (1, by_tiles)):
        usual = functional.conv2d(maps.permute(0, 3, 1, 2), filters, stride=step, padding=1)
        torch.testing.assert_close(
            with_gradients(method(maps, filters.flatten(2).permute(2, 0, 1)), maps, filters),
            with_gradients(usual.permute(0, 2, 3, 1), maps, filters),
        )


@pytest.mark.parametrize(("side", "method"), [(2, "taps"), (14, "tiles")])
def test_a_lean_layer_gives_the_same_in_float32_also_after_inference(side, method):
    torch.manual_seed(0)
    usual, maps = nn.Conv2d(128, 136, 3, padding=1), torch.randn(2, 128, side, side)
    lean = copy.deepcopy(usual).to(memory_format=torch.channels_last)
    use_lean_convolutions(lean)
    assert lean._method(maps) == method
    with torch.inference_mode():
        lean(maps)
    maps.requires_grad_()
    found, wanted = (with_gradients(m(maps), maps, *m.parameters()) for m in (lean, usual))
    for own, theirs in zip(found, wanted, strict=True):
        assert (own - theirs).abs().max() < 5e-5 * theirs.std()


@pytest.mark.parametrize(
    "other", [{"padding": 0}, {"dilation": 2}, {"groups": 2}, {"padding_mode": "reflect"}]
)
def test_other_convolutions_are_left_alone(other):
    layer = nn.Conv2d(128, 128, 3, **{"padding": 1, **other})
    use_lean_convolutions(layer)
    assert type(layer) is nn.Conv2d


def test_only_our_own_networks_are_made_lean():
    ours = build_network(ClassifierSettings(weights="random"), 2)
    own = nn.Sequential(nn.Conv2d(128, 128, 3, padding=1))
    placed = map(Hardware(torch.device("cpu")).place, (ours, own))
    assert [LeanConv2d in map(type, model.modules()) for model in placed] == [True, False]
