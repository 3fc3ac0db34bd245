"""Where RoIAlign samples its boxes, as a sparse matrix from pixels to bins."""

from collections import defaultdict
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
        """Boxes with the same grid are sampled together, and then put back in their order."""
        by_grid = defaultdict[tuple[int, int], list[int]](list)
        for box, (across, down) in enumerate(grids.tolist()):
            by_grid[across, down].append(box)
        if len(by_grid) <= 1:
            tables = self._alike(images, regions, *next(iter(by_grid), (1, 1)))
            return Taps(*(table.flatten() for table in tables))
        rows: dict[int, tuple[Tensor, ...]] = {}
        for grid, own in by_grid.items():
            tables = self._alike(images[own], regions[own], *grid)
            rows |= zip(own, zip(*tables, strict=True), strict=True)
        return Taps(*map(torch.cat, zip(*(rows[box] for box in sorted(rows)), strict=True)))

    def _alike(self, images: Tensor, regions: Tensor, across: int, down: int) -> list[Tensor]:
        """The parts of `Taps`, with a row for each box. Its samples go bin by bin."""
        shape = self.rows, self.columns, down, across
        u = _shares(self.columns, across, regions)[None, :, None, :].expand(shape).flatten()
        v = _shares(self.rows, down, regions)[:, None, :, None].expand(shape).flatten()
        cx, cy, w, h, degrees = regions.T[..., None]
        dx, dy = turn(u * w, v * h, degrees.deg2rad().cos(), degrees.deg2rad().sin())
        xs, x_weights = _neighbours(cx + dx, self.width)
        ys, y_weights = _neighbours(cy + dy, self.height)
        top = (images[:, None] * self.height).int()
        indices = [start + x for start in ((top + y) * self.width for y in ys) for x in xs]
        weights = [y * x for y in (y / (across * down) for y in y_weights) for x in x_weights]
        counts = top.new_full((len(top), self.rows * self.columns), 4 * across * down)
        return [counts, *(torch.stack(t, dim=2).flatten(1) for t in (indices, weights))]


def _shares(bins: int, samples: int, like: Tensor) -> Tensor:
    """(bins, samples): how far each lies from the centre of a side, in lengths of that side."""
    places = torch.arange(bins * samples, dtype=like.dtype, device=like.device)
    return ((places + 0.5) / (bins * samples) - 0.5).view(bins, samples)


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
