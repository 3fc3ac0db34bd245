"""Training examples: bags of patches, with what is known of the defects in them.

Where defects are outlined, each patch is an example with labels of its own. Where only the string
is labelled, the example is all its patches, and the most suspect one answers for it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from insulab.datasets.clipping import WHOLE, Span, clip
from insulab.datasets.colours import random_colours, recoloured
from insulab.datasets.patches import Strip, View, cut_patch, draw_on
from insulab.datasets.sample import Pixels, RotatedBox
from insulab.datasets.strings import String
from insulab.models.classifier.settings import ClassifierSettings


class Example(NamedTuple):
    string: String
    spans: list[Span]


class Bag(NamedTuple):
    patches: list[Pixels]
    targets: list[float]  # for each defect class, 1 when it is there
    known: list[float]  # 0 where the labels do not say
    masks: NDArray[np.float32]  # (defects, rows, columns) of a lone patch; -1 where unknown


def spans_of(box: RotatedBox, settings: ClassifierSettings) -> list[Span]:
    return clip(box.w, box.h, settings.k, settings.overlap) if settings.clipping else [WHOLE]


def examples_of(string: String, settings: ClassifierSettings) -> list[Example]:
    spans = spans_of(string.box, settings)
    if string.defects is None:
        return [Example(string, spans)]
    return [Example(string, [span]) for span in spans]


def rebalanced(examples: list[Example], defects: Sequence[str], share: float) -> list[Example]:
    """With the rare classes repeated. The square root stops a few photos from filling an epoch."""
    kinds = [_gravest(example, defects) for example in examples]
    repeats = {
        kind: max(1, round(math.sqrt(share * len(kinds) / count)))
        for kind, count in Counter(kinds).items()
    }
    return [e for e, kind in zip(examples, kinds, strict=True) for _ in range(repeats[kind])]


def make_bag(
    example: Example, strip: Strip, defects: Sequence[str], size: int, rng: Generator | None
) -> Bag:
    """The example's pixels and labels, augmented when there is a generator."""
    string, spans = example
    view = _random_view(rng) if rng else View()
    if rng and string.defects is not None:  # a bag must go on covering its whole string
        spans = [_slide(spans[0], rng)]
    patches = [cut_patch(strip, span, size, view) for span in spans]
    if rng:
        colours = random_colours(rng)
        patches = [recoloured(patch, colours) for patch in patches]

    masks = np.full((len(defects), size // 4, size // 4), -1, np.float32)
    if string.defects is not None:
        for mask, name in zip(masks, defects, strict=True):
            drawn = draw_on(strip, (d.outline for d in string.defects if d.label == name))
            mask[:] = cut_patch(drawn, spans[0], size // 4, view) / 255
    return Bag(patches, *_labels(string, spans[0], defects), masks)


def collate(bags: Sequence[Bag], width: int) -> tuple[Tensor, ...]:
    """Patches; each bag's `width` indices into them; then targets, known and masks."""
    sizes = torch.tensor([len(bag.patches) for bag in bags])
    # A short bag repeats its patches, which leaves its maximum as it is.
    members = (sizes.cumsum(0) - sizes)[:, None] + torch.arange(width) % sizes[:, None]
    return (
        torch.from_numpy(np.stack([patch for bag in bags for patch in bag.patches])),
        members,
        torch.tensor([bag.targets for bag in bags]),
        torch.tensor([bag.known for bag in bags]),
        torch.from_numpy(np.stack([bag.masks for bag in bags])),
    )


def _gravest(example: Example, defects: Sequence[str]) -> int | None:
    targets, _ = _labels(example.string, example.spans[0], defects)
    return targets.index(1) if any(targets) else None


def _labels(string: String, span: Span, defects: Sequence[str]) -> tuple[list[float], list[float]]:
    if string.defects is None:
        # A string's class rules out the graver defects, and says nothing of the lesser ones.
        rank = defects.index(string.label) if string.label in defects else len(defects)
        order = range(len(defects))
        return [float(i == rank) for i in order], [float(i <= rank) for i in order]
    shares = [
        max((span.shared(d.span) for d in string.defects if d.label == name), default=0.0)
        for name in defects
    ]
    # A patch that shows just a sliver of a defect would teach the wrong thing either way.
    return [float(s >= 0.5) for s in shares], [float(s >= 0.5 or s < 0.1) for s in shares]


def _slide(span: Span, rng: Generator) -> Span:
    """Move a patch along its string, so that no defect is always seen at the same place."""
    start = span.start + rng.uniform(-0.5, 0.5) * span.length
    start = min(max(start, 0.0), 1 - span.length)
    return Span(start, start + span.length)


def _random_view(rng: Generator) -> View:
    """Mostly zoomed out, since loose boxes and double strings make discs look small."""
    along, across = np.exp(rng.uniform(-0.35, 0.1)) * rng.uniform(0.9, 1.1, 2)
    along = max(along, 0.8)  # any wider, and it would show its neighbours' defects
    zoom_x, zoom_y = rng.choice([-1, 1], 2) * (along, across)
    return View(zoom_x, zoom_y, lift=rng.uniform(-0.1, 0.1), angle=rng.uniform(-10, 10))
