"""Chromosomes: weights, anchors and learning settings as one packed string of Gray-coded genes.

Neighbouring values of a Gray code differ in one bit, so a mutation can always take a small step.
Every bit pattern is a value in range, so no operator has to repair anything.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

Words = NDArray[np.unsignedinteger[Any]]

_FEWEST_FLIPS = 2  # expected in anchors and settings, whose few bits a low rate would never touch


@dataclass(frozen=True)
class Segment:
    """Genes that decode to evenly spaced values from `low` to `high`.

    Segments of one name are the columns of one tensor, as an anchor's offsets, sides and angle are.
    """

    name: str
    shape: tuple[int, ...]
    low: float
    high: float
    bits: int = 8
    log: bool = False
    role: Literal["weights", "anchors", "setting"] = "weights"
    spread: float = 1.0  # the middle share of the range from which a newcomer's genes are drawn

    @cached_property
    def genes(self) -> int:
        return math.prod(self.shape)

    @property
    def word(self) -> str:
        return f"<u{self.bits // 8}"

    def values(self, codes: Words) -> Tensor:
        levels, shift = codes ^ (codes >> 1), 2
        while shift < self.bits:
            levels ^= levels >> shift
            shift *= 2
        low, step = self._scale()
        values = torch.from_numpy(levels.astype(np.float32)).mul_(step).add_(low)
        return (values.exp_() if self.log else values).clamp_(self.low, self.high)

    def codes(self, values: Tensor) -> Words:
        """The nearest; a value beyond the range takes its end."""
        low, step = self._scale()
        values = values.detach().cpu().float().nan_to_num().clamp(self.low, self.high)
        levels = (((values.log() if self.log else values) - low) / step).round().flatten()
        return _gray(levels.numpy().astype(self.word))

    def random(self, rng: Generator) -> Words:
        margin = int(2**self.bits * (1 - min(1, self.spread)) / 2)
        return _gray(rng.integers(margin, 2**self.bits - margin, self.genes, np.dtype(self.word)))

    def _scale(self) -> tuple[float, float]:
        low, high = (math.log(end) if self.log else end for end in (self.low, self.high))
        return low, (high - low) / (2**self.bits - 1)


@dataclass(frozen=True)
class Genes:
    """What one chromosome stands for."""

    state: dict[str, Tensor]  # weights and anchors, by their names in the model
    settings: dict[str, float]  # by their keys in the study


@dataclass(frozen=True)
class Genome:
    segments: tuple[Segment, ...]
    centres: Mapping[str, Tensor] = field(
        default_factory=dict
    )  # their genes are offsets from these

    @property
    def bits(self) -> int:
        return sum(segment.genes * segment.bits for segment in self.segments)

    def names(self, role: str) -> list[str]:
        return list(dict.fromkeys(s.name for s in self.segments if s.role == role))

    def encode(self, values: Mapping[str, Tensor], rest: bytes | None = None) -> bytes:
        """The chromosome nearest to these values. Those that are not given come from `rest`."""
        parts, used = [], dict.fromkeys(values, 0)
        for segment, span in self._spans():
            if (name := segment.name) not in values:
                assert rest is not None
                parts.append(rest[span])
                continue
            whole = values[name].detach().cpu() - self.centres.get(name, 0)
            columns = whole[..., used[name] : used[name] + segment.shape[-1]]
            used[name] += segment.shape[-1]
            parts.append(segment.codes(columns).tobytes())
        return b"".join(parts)

    def decode(self, chromosomes: Sequence[bytes]) -> dict[str, Tensor]:
        """Each tensor, with a leading axis over the chromosomes."""
        packed = np.stack([_array(chromosome) for chromosome in chromosomes])
        decoded: dict[str, Tensor] = {}
        for segment, span in self._spans():
            values = segment.values(packed[:, span].view(segment.word)).reshape(-1, *segment.shape)
            earlier = decoded.get(segment.name)
            decoded[segment.name] = values if earlier is None else torch.cat([earlier, values], -1)
        for name, centre in self.centres.items():
            decoded[name] += centre
        return decoded

    def genes(self, chromosome: bytes) -> Genes:
        state = {name: values[0] for name, values in self.decode([chromosome]).items()}
        settings = self.settings(chromosome)
        return Genes({name: v for name, v in state.items() if name not in settings}, settings)

    def settings(self, chromosome: bytes) -> dict[str, float]:
        """Rounded, so that a study file can state the very same values."""
        return {
            s.name: min(
                max(float(f"{s.values(_array(chromosome[at], s.word)).item():.4g}"), s.low), s.high
            )
            for s, at in self._spans()
            if s.role == "setting"
        }

    def random(self, rng: Generator) -> bytes:
        return b"".join(segment.random(rng).tobytes() for segment in self.segments)

    def cross(
        self, first: bytes, second: bytes, rng: Generator, mating: str = "uniform"
    ) -> tuple[bytes, bytes]:
        """Each gene goes whole to one child or the other."""
        genes = sum(segment.genes for segment in self.segments)
        if mating == "uniform":
            swapped = np.unpackbits(_array(rng.bytes(-(-genes // 8))), count=genes)
        else:
            swapped = np.zeros(genes, np.uint8)
            swapped[slice(*sorted(rng.choice(genes + 1, 2, replace=False)))] = 1
        a, b = _array(first), _array(second)
        change, done = a ^ b, 0
        for segment, span in self._spans():
            words = change[span].view(segment.word)
            words *= swapped[done : (done := done + segment.genes)]
        return (a ^ change).tobytes(), (b ^ change).tobytes()

    def mutate(self, chromosome: bytes, rate: float, rng: Generator) -> bytes:
        """Flip each bit with chance `rate`. Drawing only the places that flip makes it fast."""
        packed = _array(chromosome).copy()
        # Weights come first.
        edge = sum(s.genes * s.bits for s in self.segments if s.role == "weights")
        rest = 8 * len(packed) - edge
        least = min(0.5, _FEWEST_FLIPS / max(1, rest)) if rate else 0
        for start, bits, chance in ((0, edge, rate), (edge, rest, max(rate, least))):
            if bits:
                places = start + rng.choice(bits, rng.binomial(bits, chance), False, shuffle=False)
                np.bitwise_xor.at(packed, places >> 3, (1 << (places & 7)).astype(np.uint8))
        return packed.tobytes()

    def _spans(self) -> Iterator[tuple[Segment, slice]]:
        """Each segment, and its bytes."""
        start = 0
        for segment in self.segments:
            yield segment, slice(start, start := start + segment.genes * segment.bits // 8)


def diversity(chromosomes: Sequence[bytes]) -> float:
    """The mean share of bits in which each chromosome differs from the one before it."""
    arrays = [_array(chromosome) for chromosome in chromosomes]
    flips = (np.bitwise_count(array ^ arrays[i - 1]) for i, array in enumerate(arrays))
    return sum(int(own.sum(dtype=np.uint32)) for own in flips) / (8 * sum(map(len, arrays)))


def _array(packed: bytes, word: str = "u1") -> Words:
    return np.frombuffer(packed, word)


def _gray(levels: Words) -> Words:
    return np.asarray(levels ^ (levels >> 1))
