"""Folding a ResNet's batch norms into its convolutions, wherever their statistics are fixed."""

from itertools import pairwise

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


def fold_batch_norms(root: nn.Module) -> None:
    """In place. In a ResNet, each batch norm is registered right after what it normalises."""
    for module in list(root.modules()):
        for (_, before), (name, norm) in pairwise(list(module.named_children())):
            if fold(before, norm):
                module.set_submodule(name, nn.Identity())


def fold(before: nn.Module, norm: nn.Module) -> bool:
    """Make `before` do the work of both, if they are a convolution and a batch norm."""
    conv = before[-1] if isinstance(before, nn.Sequential) else before  # a deep stem
    if type(conv) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
        return False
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
