"""Finding copies of one picture: re-encoded, resized, flipped or turned by right angles.

A signature holds the picture's mean colour and its 16 x 16 lowest cosine frequencies. These are
weighted towards detail, so that two photos with the same sky and horizon still differ. A flip
changes their signs and a turn transposes them, so one signature stands for all eight poses.
Likeness is the cosine between two signatures in the best pose.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from insulab.datasets.sample import Photo
from insulab.datasets.settings import DataSettings

_SIDE = 16
_LENGTH = _SIDE * _SIDE + 3
_DETAIL = np.hypot(*np.indices((_SIDE, _SIDE)))
_FLAT = 0.25  # grey levels; below this, a picture's detail is rounding noise
_COLOUR_TOLERANCE = 12  # of 255
_ROUNDS = 24
_NEIGHBOURS = 8  # compared in each round; the bound keeps hours of still video linear in time
_CHUNK = 8192

LIKENESS = DataSettings().copy_likeness

Indices = NDArray[np.intp]


def signature_of(pixels: NDArray[np.generic]) -> bytes:
    """259 bytes that describe an RGB or grey picture."""
    side = 4 * _SIDE
    small = cv2.resize(np.asarray(pixels, np.uint8), (side, side), interpolation=cv2.INTER_AREA)
    colours = np.broadcast_to(np.atleast_3d(small), (side, side, 3))
    grey = colours @ np.array([0.299, 0.587, 0.114], np.float32)
    detail = cv2.dct(grey)[:_SIDE, :_SIDE] * _DETAIL
    peak = np.abs(detail).max()
    detail = detail * (127 / peak if peak > _FLAT * side else 0)
    colour = np.array(cv2.mean(np.ascontiguousarray(colours))[:3]) - 128
    return bytes(np.rint(np.concatenate([detail.ravel(), colour])).astype(np.int8))


def copies_of(
    signatures: Sequence[bytes], photos: Sequence[Photo], likeness: float = LIKENESS
) -> set[str]:
    """The names of the photos that are copies of a picture with one of the signatures."""
    known = set(signatures) - {b""}
    signed = [photo for photo in photos if photo.signature]
    found, _ = _matches([photo.signature for photo in signed], sorted(known), likeness)
    return {signed[i].name for i in found} | {p.name for p in signed if p.signature in known}


def copy_pairs(photos: Sequence[Photo], likeness: float) -> list[tuple[int, int]]:
    """Enough pairs of indices to connect each photo with all that look like it."""
    signed = [i for i, photo in enumerate(photos) if photo.signature]
    signatures = [photos[i].signature for i in signed]
    first, second = _matches(signatures, signatures, likeness) if likeness < 1 else ((), ())
    return [(signed[i], signed[j]) for i, j in zip(first, second, strict=True) if i != j]


def _poses() -> Iterator[tuple[Indices, NDArray[np.float32]]]:
    """For each pose, the order and the signs that turn a signature into it."""
    order = np.arange(_SIDE * _SIDE).reshape(_SIDE, _SIDE)
    odd = (-1.0) ** np.arange(_SIDE)
    for turned in (order, order.T):
        for down in (odd**2, odd):
            for across in (odd**2, odd):
                yield turned.ravel(), np.outer(down, across).ravel().astype(np.float32)


def _unpack(signatures: Sequence[bytes]) -> tuple[NDArray[np.float32], NDArray[np.int16]]:
    rows = np.frombuffer(b"".join(signatures), np.int8).reshape(-1, _LENGTH)
    detail = rows[:, :-3].astype(np.float32)
    detail /= np.linalg.norm(detail, axis=1, keepdims=True).clip(1)
    return detail, rows[:, -3:].astype(np.int16)


def _matches(
    queries: Sequence[bytes], known: Sequence[bytes], likeness: float
) -> tuple[Indices, Indices]:
    """Pairs (query, known) of copies, found by locality-sensitive hashing in near-linear time."""
    if not queries or not known:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    detail, colour = _unpack(known)
    asked, asked_colour = (detail, colour) if queries is known else _unpack(queries)
    bits = int(np.clip(np.log2(len(known)) + 3, 4, 20))
    random = np.random.default_rng(0)
    planes = random.standard_normal((_SIDE * _SIDE, _ROUNDS * bits), np.float32)

    def hashes(rows: NDArray[np.float32]) -> NDArray[np.int32]:
        sides = (rows @ planes > 0).reshape(len(rows), _ROUNDS, bits)
        keys = sides.astype(np.float32) @ 2 ** np.arange(bits, dtype=np.float32)
        return np.asarray(keys + np.arange(_ROUNDS) * 2**bits, np.int32)

    keys = np.concatenate([hashes(detail[i : i + _CHUNK]) for i in range(0, len(detail), _CHUNK)])
    # Each round sees a crowded bucket in another order.
    shuffled = random.permutation(keys.size)
    by_key = shuffled[np.argsort(keys.ravel()[shuffled], kind="stable")]
    members = by_key // _ROUNDS
    starts = np.zeros(_ROUNDS * 2**bits + 1, np.int32)
    np.cumsum(np.bincount(keys.ravel(), minlength=_ROUNDS * 2**bits), out=starts[1:])

    found = [np.empty((2, 0), np.intp)]
    for offset in range(0, len(asked), _CHUNK):
        for order, signs in _poses():
            posed = asked[offset : offset + _CHUNK, order] * signs
            buckets = hashes(posed).ravel()
            sizes = np.minimum(starts[buckets + 1] - starts[buckets], _NEIGHBOURS)
            slot, place = np.nonzero(np.arange(_NEIGHBOURS) < sizes[:, None])
            i, j = slot // _ROUNDS, members[starts[buckets[slot]] + place]
            near = np.abs(asked_colour[offset + i] - colour[j]).max(axis=1) <= _COLOUR_TOLERANCE
            i, j = np.divmod(np.unique(i[near] * len(known) + j[near]), len(known))
            for at in range(0, len(i), _CHUNK):
                a, b = i[at : at + _CHUNK], j[at : at + _CHUNK]
                alike = np.einsum("ij,ij->i", posed[a], detail[b]) >= likeness
                found.append(np.stack([offset + a[alike], b[alike]]))
    first, second = np.concatenate(found, axis=1)
    return first, second
