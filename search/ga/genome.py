"""Chromosomes: a module's weights as one packed string of Gray-coded genes.

Neighbouring values of a Gray code differ in one bit, so a mutation can always take a small step.
Every bit pattern is a value in range, so no operator has to repair anything.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn


@dataclass(frozen=True)
class Segment:
    """The genes of one parameter. They decode to evenly spaced values from -limit to limit."""

    name: str
    shape: tuple[int, ...]
    limit: float

    @property
    def genes(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Genome:
    segments: tuple[Segment, ...]
    bits: int  # in a gene: 8 or 16

    @classmethod
    def of(cls, module: nn.Module, bits: int, reach: float) -> Self:
        """Each layer's genes span `reach` times the largest of its present weights."""
        segments = []
        for name, parameter in module.named_parameters():
            layer = module.get_submodule(name.rpartition(".")[0])
            largest = max(float(p.detach().abs().max()) for p in layer.parameters(recurse=False))
            # Rounded, so that the last digit of another machine's random start changes nothing.
            segments.append(Segment(name, tuple(parameter.shape), float(f"{reach * largest:.4g}")))
        return cls(tuple(segments), bits)

    @property
    def genes(self) -> int:
        return sum(segment.genes for segment in self.segments)

    @property
    def _word(self) -> str:
        return f"<u{self.bits // 8}"

    def encode(self, weights: Mapping[str, Tensor]) -> bytes:
        """The chromosome nearest to these weights."""
        scaled = [weights[s.name].detach().flatten() / (s.limit or 1) for s in self.segments]
        return self._pack(torch.cat(scaled).cpu().double().numpy())

    def decode(self, chromosomes: Sequence[bytes]) -> dict[str, Tensor]:
        """Each parameter, with a leading axis over the chromosomes."""
        codes = np.frombuffer(b"".join(chromosomes), self._word).reshape(len(chromosomes), -1)
        values = torch.from_numpy(_gray_values(self.bits)[codes])
        parts = values.split([segment.genes for segment in self.segments], dim=1)
        return {
            segment.name: (part * segment.limit).reshape(-1, *segment.shape)
            for segment, part in zip(self.segments, parts, strict=True)
        }

    def random(self, rng: Generator, spread: float) -> bytes:
        """Genes drawn evenly from the middle `spread` of their range."""
        return self._pack(rng.uniform(-spread, spread, self.genes))

    def cross(self, first: bytes, second: bytes, rng: Generator) -> tuple[bytes, bytes]:
        """Uniform crossover: each gene goes whole to one child or the other."""
        a, b = np.frombuffer(first, self._word), np.frombuffer(second, self._word)
        swapped = (a ^ b) * np.unpackbits(_array(rng.bytes(-(-len(a) // 8))), count=len(a))
        return (a ^ swapped).tobytes(), (b ^ swapped).tobytes()

    def _pack(self, values: NDArray[np.float64]) -> bytes:
        levels = np.rint((values.clip(-1, 1) + 1) / 2 * (2**self.bits - 1)).astype(self._word)
        return bytes((levels ^ (levels >> 1)).tobytes())


def mutate(chromosome: bytes, rate: float, rng: Generator) -> bytes:
    """Flip each bit with chance `rate`. Drawing only the places that flip is what makes it fast."""
    packed = _array(chromosome).copy()
    places = rng.choice(8 * len(packed), rng.binomial(8 * len(packed), rate), replace=False)
    np.bitwise_xor.at(packed, places >> 3, (1 << (places & 7)).astype(np.uint8))
    return packed.tobytes()


def diversity(chromosomes: Sequence[bytes]) -> float:
    """The mean share of bits in which each chromosome differs from the one before it."""
    arrays = [_array(chromosome) for chromosome in chromosomes]
    differing = [np.bitwise_count(array ^ arrays[i - 1]).mean() for i, array in enumerate(arrays)]
    return float(np.mean(differing)) / 8


def _array(packed: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(packed, np.uint8)


@cache
def _gray_values(bits: int) -> NDArray[np.float32]:
    """What each code stands for, from -1 to 1."""
    levels = np.arange(2**bits)
    values = np.empty(2**bits, np.float32)
    values[levels ^ (levels >> 1)] = np.linspace(-1, 1, 2**bits)
    return values
