"""3x3 convolutions in fewer multiplications, for CPUs that compute in float32.

oneDNN's kernels already run at such a CPU's peak, so only less arithmetic is faster. Two ways cover
the wide layers of a ResNet, and both give the usual result but for rounding:

- On a small map much of a filter lies on the padding: 5/9 of it at 2x2. `by_taps` leaves that out.
- On a larger one, `by_tiles` (Winograd's method) gets 4x4 outputs from 36 products instead of 144.
"""

from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_TILE, _WINDOW = 4, 6  # the sides of a tile of outputs, and of the inputs that it depends on
_POINTS = (0, 1, -1, 0.5, -2)  # with infinity; reciprocal pairs round best
_NARROWEST = 128  # channels; with fewer, moving the pixels costs what the products save
_LARGEST = 2**21  # values in a map; more would leave the cache
_LARGEST_KEPT = 2**20 - 1  # for a backward pass; ResNet-101 at 1024 px would take 0.6 GB more


class LeanConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        method = self._method(input)
        if not method:
            return super().forward(input)
        maps = input.permute(0, 2, 3, 1)
        taps = self.weight.flatten(2).permute(2, 0, 1)
        output = by_tiles(maps, taps) if method == "tiles" else by_taps(maps, taps, self.stride[0])
        return (output if self.bias is None else output + self.bias).permute(0, 3, 1, 2)

    def _method(self, input: Tensor) -> str | None:
        if torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"):
            return None
        largest = _LARGEST_KEPT if torch.is_grad_enabled() else _LARGEST
        if not input.is_cpu or input.ndim != 4 or not 0 < input.numel() <= largest:
            return None
        places = input.numel() // self.in_channels // self.stride[0] ** 2
        if places < 2 * self.out_channels:  # too few to repay transforming the filters
            return "taps" if self.out_channels > _NARROWEST else None
        return "tiles" if self.stride[0] == 1 else None


def use_lean_convolutions(model: nn.Module) -> None:
    """In place. The weights and their names stay as they are."""
    for layer in model.modules():
        if (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1))
            and (layer.groups, layer.padding_mode) == (1, "zeros")
            and layer.stride[0] == layer.stride[1]
            and min(layer.in_channels, layer.out_channels) >= _NARROWEST
        ):
            layer.__class__ = LeanConv2d


def by_taps(maps: Tensor, taps: Tensor, stride: int) -> Tensor:
    """`maps` are (count, height, width, inputs), and `taps` are (9, outputs, inputs)."""
    sources, targets, sizes, shape = _pairs(*maps.shape[:3], stride)
    products = _Products.apply(maps.flatten(0, 2).index_select(0, sources), taps, sizes)
    sums: Tensor = products.new_zeros(shape.numel(), taps.shape[1])
    return sums.index_add(0, targets, products).view(*shape, -1)


def by_tiles(maps: Tensor, taps: Tensor, filters: Tensor | None = None) -> Tensor:
    """As `by_taps`, at a stride of 1. `filters` is `tile_filters(taps)`, if that is at hand."""
    sources, targets = _tiling(*maps.shape[:3])
    of_windows, _, of_products = _transforms(maps.dtype)
    windows = functional.pad(maps.flatten(0, 2), (0, 0, 0, 1)).index_select(0, sources)
    windows = (of_windows @ windows.view(_WINDOW**2, -1)).view_as(windows)
    filters = tile_filters(taps) if filters is None else filters
    products = _Products.apply(windows, filters, len(windows) // _WINDOW**2)
    tiles: Tensor = (of_products @ products.view(_WINDOW**2, -1)).view(-1, taps.shape[1])
    return tiles.index_select(0, targets).view(*maps.shape[:3], -1)


def tile_filters(taps: Tensor) -> Tensor:
    return torch.unflatten(_transforms(taps.dtype)[1] @ taps.flatten(1), 1, taps.shape[1:])


class _Products(torch.autograd.Function):
    """Each run of rows times its own matrix, transposed.

    Autograd would do this too, but then spend as long again on rearranging the filters' gradient.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrices: Tensor, sizes: int | list[int]) -> Tensor:
        ctx.save_for_backward(rows, matrices)
        ctx.sizes = sizes
        return _times(rows, matrices.mT, sizes)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        rows, matrices = ctx.saved_tensors
        of_matrices = torch.empty_like(matrices)
        parts = zip(gradient.split(ctx.sizes), rows.split(ctx.sizes), of_matrices, strict=True)
        for above, below, own in parts:
            torch.mm(above.T, below, out=own)
        return _times(gradient, matrices, ctx.sizes), of_matrices, None


def _times(rows: Tensor, matrices: Tensor, sizes: int | list[int]) -> Tensor:
    result = rows.new_empty(len(rows), matrices.shape[2])
    for run, matrix, own in zip(rows.split(sizes), matrices, result.split(sizes), strict=True):
        torch.mm(run, matrix, out=own)
    return result


# What is cached may be used in training later, which tensors made in inference mode cannot be.
@lru_cache(64)
@torch.inference_mode(False)
def _pairs(
    count: int, height: int, width: int, stride: int
) -> tuple[Tensor, Tensor, list[int], torch.Size]:
    """Tap by tap, the input and the output place of each product; how many; the output's shape."""
    seen = functional.pad(_numbered(count, height, width), (1, 1, 1, 1), value=-1)
    seen = seen.unfold(1, 3, stride).unfold(2, 3, stride)
    sources = seen.reshape(-1, 9).T
    inside = sources >= 0
    return sources[inside], inside.nonzero()[:, 1], inside.sum(1).tolist(), seen.shape[:3]


@lru_cache(64)
@torch.inference_mode(False)
def _tiling(count: int, height: int, width: int) -> tuple[Tensor, Tensor]:
    """The input place of each window's cells, and where in the tiles each output place is."""
    below, beside = -height % _TILE, -width % _TILE
    padding = count * height * width  # a row of zeros, after the last place
    seen = functional.pad(
        _numbered(count, height, width), (1, 1 + beside, 1, 1 + below), value=padding
    )
    seen = seen.unfold(1, _WINDOW, _TILE).unfold(2, _WINDOW, _TILE).permute(3, 4, 0, 1, 2)
    outputs = _numbered(_TILE, _TILE, *seen.shape[2:]).permute(2, 3, 0, 4, 1)
    outputs = outputs.reshape(count, height + below, width + beside)[:, :height, :width]
    return seen.flatten(), outputs.flatten()


@cache
@torch.inference_mode(False)
def _transforms(dtype: torch.dtype) -> list[Tensor]:
    """Of windows, filters and products.

    A convolution is a product of polynomials, which their values at six points settle.
    """

    def values(terms: int) -> Tensor:
        finite = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
        return torch.cat([finite, torch.eye(terms)[-1:]])

    sides = values(_WINDOW).inverse().T.contiguous(), values(3), values(_TILE).T.contiguous()
    return [torch.kron(side, side).to(dtype) for side in sides]


def _numbered(*shape: int) -> Tensor:
    return torch.arange(torch.Size(shape).numel()).view(shape)
