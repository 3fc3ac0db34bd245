"""Work that is done once where weights are fixed: folding batch norms, and transforming filters."""

from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from insulab.models.convolution import LeanConv2d, by_tiles, tile_filters

_FEWEST_PLACES = 160  # with fewer, reading filters of four times the size costs what they save


def fold_batch_norms(root: nn.Module) -> None:
    """In place. In a ResNet, each batch norm is registered right after what it normalises."""
    for module in list(root.modules()):
        for (_, before), (name, norm) in pairwise(list(module.named_children())):
            if fold(before, norm):
                module.set_submodule(name, nn.Identity())


def fold(before: nn.Module, norm: nn.Module) -> bool:
    """Make `before` do the work of both, if they are a convolution and a batch norm."""
    conv = before[-1] if isinstance(before, nn.Sequential) else before  # a deep stem
    if type(conv) not in (nn.Conv2d, LeanConv2d) or type(norm) is not nn.BatchNorm2d:
        return False
    assert isinstance(conv, nn.Conv2d)
    assert norm.running_mean is not None and norm.running_var is not None  # noqa: PT018
    conv.weight, conv.bias = fuse_conv_bn_weights(
        conv.weight,
        conv.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
    )
    return True


def keep_filters(root: nn.Module) -> None:
    """In place, on a network that has been placed and whose weights will not change."""
    for layer in root.modules():
        if type(layer) is LeanConv2d and layer.stride[0] == 1:
            layer.__class__ = _FixedConv2d


class _FixedConv2d(LeanConv2d):
    """With its filters transformed only once, tiles pay on much smaller maps."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not self._method(input) or not _fills_tiles(input):
            return super().forward(input)
        output = by_tiles(input.permute(0, 2, 3, 1), self._taps(), self._filters)
        return (output if self.bias is None else output.add_(self.bias)).permute(0, 3, 1, 2)

    def _taps(self) -> Tensor:
        return self.weight.flatten(2).permute(2, 0, 1)

    @cached_property
    def _filters(self) -> Tensor:
        return tile_filters(self._taps().mT).mT  # a product is faster this way round


def _fills_tiles(maps: Tensor) -> bool:
    count, _, height, width = maps.shape
    return min(height, width) >= 4 and count * height * width >= _FEWEST_PLACES
