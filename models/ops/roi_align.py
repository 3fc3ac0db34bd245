"""RoIAlign of rotated boxes.

Each output bin is a weighted sum of a few pixels, with the same weights in every channel. With one
row of channels a pixel, that is `embedding_bag`, which has fast kernels on every device. The
gradient is the same sum with bins and pixels exchanged, so it needs no atomic additions.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from insulab.errors import InputError
from insulab.models.ops.boxes import COLUMNS, check_columns
from insulab.models.ops.sampling import Sampling, sample_grids


def rotated_roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Tensor:
    """Crops (K, C, height, width) of `input` (N, C, H, W), each in its box's own frame.

    The arguments are those of torchvision's `roi_align` with `aligned=True`. `boxes` is (K, 6),
    with the index of the image first, or a list of one (L, 5) tensor an image. A bin averages
    `sampling_ratio` squared samples, or about one a pixel when that is not positive.

    The crops have the dtype of `input`, and are channels-last if it is, which is fastest.
    Gradients reach `input`, and not `boxes`.

    >>> image = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]])
    >>> rotated_roi_align(image, [torch.tensor([[1.0, 1.0, 2.0, 2.0, 90.0]])], 2).round()[0, 0]
    tensor([[3., 1.],
            [4., 2.]])
    """
    if input.ndim != 4 or not input.is_floating_point():
        raise InputError(
            f"`input` is {input.dtype} of shape {tuple(input.shape)}. "
            "Give floating-point features (images, channels, height, width)."
        )
    rows, columns = (output_size, output_size) if isinstance(output_size, int) else output_size
    if min(rows, columns) < 1:
        raise InputError(f"`output_size` is {output_size}. Give at least one bin each way.")
    # Half-precision coordinates would be whole pixels off.
    images, regions = _per_box(boxes, input, torch.promote_types(input.dtype, torch.float32))
    regions = torch.cat([regions[:, :4] * spatial_scale, regions[:, 4:]], dim=1)
    grids = sample_grids(regions, rows, columns, sampling_ratio)
    sampling = Sampling(images, regions, grids, rows, columns, *input.shape[2:])

    pixels = input.permute(0, 2, 3, 1)
    sums = _Pool.apply(pixels.flatten(0, 2), sampling)
    crops: Tensor = sums.unflatten(0, (len(regions), rows, columns)).permute(0, 3, 1, 2)
    return crops.contiguous() if input.is_contiguous() else crops


def _per_box(
    boxes: Tensor | Sequence[Tensor], input: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The image of each box (K,), and the boxes (K, 5)."""
    if isinstance(boxes, Tensor):
        check_columns("boxes", boxes, ("image", *COLUMNS))
        images, regions = boxes[:, 0].long(), boxes[:, 1:].to(dtype)
    else:
        for image, part in enumerate(boxes):
            check_columns(f"boxes[{image}]", part)
        owners = [part.new_full((len(part),), i, dtype=torch.long) for i, part in enumerate(boxes)]
        images = torch.cat([input.new_empty(0, dtype=torch.long), *owners])
        regions = torch.cat([input.new_empty((0, 5), dtype=dtype), *(b.to(dtype) for b in boxes)])
    if (strays := (images < 0) | (images >= len(input))).any():
        raise InputError(
            f"`boxes` names image {images[strays][0]}, but `input` holds {len(input)}. "
            "Count the images from 0."
        )
    return images, regions.detach()


class _Pool(torch.autograd.Function):
    """Pixels (N * H * W, C) to bins (K * rows * columns, C).

    Indices are cheap to compute and large to keep, so the backward pass computes them again.
    """

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, sampling: Sampling) -> Tensor:
        ctx.sampling, ctx.pixels = sampling, len(pixels)
        table = pixels.contiguous()
        parts = [taps @ table for taps in sampling.batches()]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None]:
        table, total = gradient.contiguous(), None
        for taps in ctx.sampling.batches():
            part = taps.transposed(ctx.pixels) @ table[: len(taps.counts)]
            total = part if total is None else total.add_(part)
            table = table[len(taps.counts) :]
        return total, None
