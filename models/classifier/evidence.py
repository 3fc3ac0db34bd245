"""Running a network over whole strings."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from insulab.datasets.patches import Strip, cached_strip, cut_patch
from insulab.datasets.sample import Dataset, RotatedBox
from insulab.datasets.strings import String
from insulab.models.classifier.examples import spans_of
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.classifier.verdicts import Floats

_MIRRORS = ([1], [2], [1, 2])


class Finding(NamedTuple):
    """What the network makes of one labelled string. Small, since workers exchange these."""

    photo: str
    item: int
    group: str
    box: RotatedBox
    label: str
    evidence: Floats  # (heads, defects): the highest logits among its patches


def patch_logits(
    model: nn.Module, settings: ClassifierSettings, strips: Iterable[tuple[Strip, RotatedBox]]
) -> list[Floats]:
    """For each string, the logits of its patches: (patches, heads, defects)."""
    device, mirrors = next(model.buffers()).device, _MIRRORS if settings.flips else ()
    batch_size = 16 if device.type == "cpu" else 256  # a CPU is fastest while maps fit its cache
    patches = (
        (index, cut_patch(strip, span, settings.size))
        for index, (strip, box) in enumerate(strips)
        for span in spans_of(box, settings)
    )
    owners: list[int] = []
    logits = []
    while batch := list(islice(patches, batch_size // (1 + len(mirrors)))):
        indices, pixels = zip(*batch, strict=True)
        owners += indices
        stacked = torch.from_numpy(np.stack(pixels)).to(device)
        views = torch.cat([stacked, *map(stacked.flip, mirrors)])
        logits.append(model(views).logits.float().unflatten(0, (-1, len(batch))).mean(0))
    if not logits:
        return []
    firsts = np.unique(owners, return_index=True)[1]
    return np.split(torch.cat(logits).cpu().double().numpy(), firsts[1:])


def weigh(
    model: nn.Module, settings: ClassifierSettings, dataset: Dataset, strings: Sequence[String]
) -> list[Finding]:
    strips = ((cached_strip(dataset, string, settings.size), string.box) for string in strings)
    return [
        Finding(s.photo.name, s.item, s.photo.group or s.photo.name, s.box, s.label, logits.max(0))
        for s, logits in zip(strings, patch_logits(model, settings, strips), strict=True)
    ]
