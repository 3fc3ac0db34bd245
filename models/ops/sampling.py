"""Where RoIAlign samples its boxes, as a sparse matrix from pixels to bins."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from insulab.errors import InputError
from insulab.models.ops.boxes import turn

SAMPLES_AT_ONCE = 2**20  # bounds the memory that indices take
MAX_SAMPLES_PER_BOX = 2048**2


def sample_grids(regions: Tensor, rows: int, columns: int, sampling_ratio: int) -> Tensor:
    """(K, 2): the samples across and down a bin of each box."""
    if sampling_ratio > 0:
        grids = regions.new_full((len(regions), 2), sampling_ratio)
    else:
        bins = torch.stack([regions[:, 2] / columns, regions[:, 3] / rows], dim=1)
        grids = bins.nan_to_num(nan=1, posinf=1).ceil().clamp(min=0)
    if (large := grids.prod(dim=1) * (rows * columns) > MAX_SAMPLES_PER_BOX).any():
        raise InputError(
            f"Box {large.nonzero()[0, 0]} needs over {MAX_SAMPLES_PER_BOX:,} samples. "
            "Check its size and `spatial_scale`, or give a small `sampling_ratio`, such as 2."
        )
    return grids.clamp(max=MAX_SAMPLES_PER_BOX).int()


class Taps(NamedTuple):
    """A sparse matrix: row `r` has `counts[r]` entries in turn, each an index and a weight."""

    counts: Tensor
    indices: Tensor
    weights: Tensor

    def __matmul__(self, table: Tensor) -> Tensor:
        starts = self.counts.cumsum(0, dtype=torch.int32) - self.counts
        weights = self.weights.to(table.dtype)
        return embedding_bag(self.indices, table, starts, mode="sum", per_sample_weights=weights)

    def transposed(self, width: int) -> "Taps":
        order = self.indices.argsort(stable=True)
        rows = torch.repeat_interleave(self.counts, output_size=len(self.indices))
        counts = self.indices.bincount(minlength=width).int()
        return Taps(counts, rows.index_select(0, order), self.weights.index_select(0, order))


@dataclass(frozen=True)
class Sampling:
    images: Tensor
    regions: Tensor  # in pixels of the features
    grids: Tensor
    rows: int
    columns: int
    height: int  # of the features
    width: int

    def batches(self) -> Iterator[Taps]:
        """The matrix from pixels to bins, in slices of whole boxes; one slice if there is none."""
        samples = self.grids.prod(dim=1) * (self.rows * self.columns)
        batch = (samples.cumsum(0) - samples) // SAMPLES_AT_ONCE
        sizes = batch.unique_consecutive(return_counts=True)[1].tolist() or [0]
        for part in zip(
            *(t.split(sizes) for t in (self.images, self.regions, self.grids)), strict=True
        ):
            yield self._taps(*part)

    def _taps(self, images: Tensor, regions: Tensor, grids: Tensor) -> Taps:
        bins = self.rows * self.columns
        counts = grids.prod(dim=1).int().repeat_interleave(bins)
        # From here on, one value a sample.
        bin_ = torch.repeat_interleave(counts)
        starts = counts.cumsum(0, dtype=torch.int32) - counts
        in_bin = torch.arange(len(bin_), dtype=torch.int32, device=bin_.device) - starts[bin_]
        box, angle = bin_ // bins, regions[:, 4].deg2rad()
        cx, cy, w, h, cos, sin, across, down, first_pixel = (
            values.index_select(0, box)
            for values in (
                *regions[:, :4].T,
                angle.cos(),
                angle.sin(),
                *grids.T,
                (images * (self.height * self.width)).int(),
            )
        )
        u = _offset(w, self.columns, bin_ % self.columns, across, in_bin % across)
        v = _offset(h, self.rows, bin_ // self.columns % self.rows, down, in_bin // across)
        dx, dy = turn(u, v, cos, sin)
        xs, x_weights = _neighbours(cx + dx, self.width)
        ys, y_weights = _neighbours(cy + dy, self.height)
        indices = [first_pixel + y * self.width + x for y in ys for x in xs]
        weights = [y * x / (across * down) for y in y_weights for x in x_weights]
        return Taps(4 * counts, *(torch.stack(t, dim=1).flatten() for t in (indices, weights)))


def _offset(side: Tensor, bins: int, bin_: Tensor, samples: Tensor, sample: Tensor) -> Tensor:
    """How far a sample lies from the centre of its box, along one side."""
    step = side / bins
    return bin_ * step + (2 * sample + 1) * step / (2 * samples) - side / 2


def _neighbours(at: Tensor, size: int) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """The two pixels around each position along one axis, then their weights.

    As in torchvision, the edge pixel reaches half a pixel past the image, and beyond is zero.
    A position that is not finite gets NaN weights, so that a diverged model shows.
    """
    centred = at - 0.5
    inside = centred.clamp(0, size - 1)
    low = inside.nan_to_num().int()
    share = inside - low
    seen = ((centred >= -1) & (centred <= size)) + at * 0
    return (low, (low + 1).clamp_(max=size - 1)), ((1 - share) * seen, share * seen)
