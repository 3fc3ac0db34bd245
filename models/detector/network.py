"""ARG-Mask RCNN: it joins the pyramid, the proposals, two box stages and the masks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from insulab.models.detector.coder import decode, offset_loss
from insulab.models.detector.heads import BoxStage, Judgement, MaskHead
from insulab.models.detector.locator import Locator, locating_loss
from insulab.models.detector.proposals import ProposalNetwork, proposal_losses, propose
from insulab.models.detector.pyramid import Pyramid
from insulab.models.detector.settings import DetectorSettings
from insulab.models.detector.targets import MASK_FRAME, Found, Targets, is_ignored, reframed
from insulab.models.detector.voting import voted
from insulab.models.ops import rotated_iou, rotated_nms
from insulab.models.ops.boxes import grown, lengthwise, upright

LEAST_SCORE = 0.05

_MATCH = 0.5  # IoU
_FIRST_MATCH = 0.35  # the first of the stages also learns to mend poor proposals
_NMS = 0.25  # thin boxes overlap little even when they show the same thing
_MOST_FOUND = 100
_MASKS_FOR_EACH = 2  # object, in training


class Network(nn.Module, ABC):
    """What every detector offers. Pixels are uint8, shaped (views, height, width, 3)."""

    @abstractmethod
    def forward(self, pixels: Tensor, targets: Sequence[Targets]) -> dict[str, Tensor]:
        """The `box`, `class` and `mask` losses, each a mean over the views."""

    @abstractmethod
    def detect(self, pixels: Tensor, least_score: float = LEAST_SCORE) -> list[Found]: ...


class ArgMaskRCNN(Network):
    def __init__(
        self, settings: DetectorSettings, classes: int, anchors: Tensor, masks: bool
    ) -> None:
        super().__init__()
        self.settings, channels = settings, settings.channels
        self.pyramid = Pyramid(settings, channels)
        self.rpn = ProposalNetwork(channels, anchors, settings.rotation)
        self.locator = Locator(channels, classes)
        alignments = (False, True) if settings.second_stage else (False,)
        self.stages = nn.ModuleList(
            BoxStage(channels, classes, aligned, settings.rotation) for aligned in alignments
        )
        self.masks = MaskHead(channels, classes) if masks else None

    def forward(self, pixels: Tensor, targets: Sequence[Targets]) -> dict[str, Tensor]:
        """Also `objectness`, which is part of `class`, and `missed`: the share of the objects that
        no proposal covers."""
        pyramid = self.pyramid(pixels)
        objectness, boxes, missed, candidates = [], [], [], []
        for guesses, own in zip(self.rpn(pyramid), targets, strict=True):
            kind, fit = proposal_losses(guesses, own)
            objectness.append(kind)
            boxes.append(fit)
            proposals, _ = propose(guesses, self.settings.proposals)
            uncovered = ~(rotated_iou(own.boxes, proposals) >= _MATCH).any(1)
            missed.append(uncovered.sum() / max(1, len(uncovered)))
            candidates.append(torch.cat([own.hints.flatten(0, 1), proposals]))

        classes = list(map(locating_loss, self.locator(pyramid[0]).unbind(), targets))

        sizes, (views, current) = list(map(len, candidates)), _joined(candidates)
        for stage in self.stages:
            current = lengthwise(current)
            judged = stage(pyramid, views, current)
            by_view = zip(current.split(sizes), *(t.split(sizes) for t in judged), strict=True)
            for (given, *judgement), own in zip(by_view, targets, strict=True):
                kind, fit = _stage_losses(Judgement(*judgement), given, own, not stage.aligned)
                classes.append(kind)
                boxes.append(fit)
            current = decode(judged.offsets.detach(), current)
        totals = {
            "box": torch.stack(boxes).sum(),
            "class": torch.stack(objectness + classes).sum(),
            "objectness": torch.stack(objectness).sum(),
            "mask": self._mask_loss(pyramid, targets),
            "missed": torch.stack(missed).sum(),
        }
        return {name: total / len(targets) for name, total in totals.items()}

    def detect(self, pixels: Tensor, least_score: float = LEAST_SCORE) -> list[Found]:
        pyramid = self.pyramid(pixels)
        share = max(1.0, pixels.shape[1] * pixels.shape[2] / self.settings.size**2)
        proposals = [propose(g, round(share * self.settings.proposals)) for g in self.rpn(pyramid)]
        views, boxes = _joined([boxes for boxes, _ in proposals])
        objectness = torch.cat([chances for _, chances in proposals])
        boxes = lengthwise(boxes)
        for stage in self.stages:
            judged = stage(pyramid, views, boxes)
            boxes = lengthwise(decode(judged.offsets, boxes))
        located = self.locator.within(pyramid[0], views, boxes)
        chances = (objectness[:, None] * judged.logits.softmax(1)[:, 1:] * located).sqrt()

        # Unlikely boxes vote too, so that `least_score` moves no box.
        rows, columns = (chances >= min(least_score, LEAST_SCORE)).nonzero().T
        bounds = self._bounds(pyramid, views, boxes, rows)
        views, boxes, scores = views[rows], boxes[rows], chances[rows, columns]
        kinds = views * chances.shape[1] + columns
        kept = rotated_nms(boxes, scores, _NMS, kinds)
        kept = kept[scores[kept] >= least_score]
        parts = [kept[views[kept] == view][:_MOST_FOUND] for view in range(len(pixels))]
        kept, sizes = torch.cat(parts), list(map(len, parts))
        (boxes, bounds), labels = voted(boxes, bounds, scores, kinds, kept), columns[kept] + 1
        found = [boxes, bounds, labels, scores[kept], grown(boxes, MASK_FRAME)]
        if self.masks:
            found.append(self.masks(pyramid, views[kept], boxes, labels).sigmoid())
        return [Found(*view) for view in zip(*(t.split(sizes) for t in found), strict=True)]

    def _bounds(
        self, pyramid: Sequence[Tensor], views: Tensor, boxes: Tensor, rows: Tensor
    ) -> Tensor:
        """The upright boxes of these rows, from a second look by the first stage."""
        rows, repeats = rows.unique(return_inverse=True)
        offsets = self.stages[0](pyramid, views[rows], boxes[rows]).bound_offsets
        return decode(offsets, upright(boxes[rows]))[repeats]

    def _mask_loss(self, pyramid: Sequence[Tensor], targets: Sequence[Targets]) -> Tensor:
        """Summed over the views. It learns in the nearest hints, which miss as final boxes do."""
        outlined = [own.masks[:, 0, 0] >= 0 for own in targets]
        hints = [t.hints[o, :_MASKS_FOR_EACH] for t, o in zip(targets, outlined, strict=True)]
        views, boxes = _joined([near.flatten(0, 1) for near in hints])
        if not self.masks or not len(boxes):
            return boxes.new_zeros(())
        labels, masks, frames = (
            torch.cat(parts)[torch.cat(outlined)].repeat_interleave(_MASKS_FOR_EACH, 0)
            for parts in zip(*((t.labels, t.masks, t.boxes) for t in targets), strict=True)
        )
        boxes = lengthwise(boxes)
        logits = self.masks(pyramid, views, boxes, labels)
        frames, seen_from = grown(frames, MASK_FRAME), grown(boxes, MASK_FRAME)
        wanted = reframed(masks, frames, seen_from, *logits.shape[1:])
        losses = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        return (losses.mean((1, 2)) / views.bincount()[views]).sum()


def _joined(boxes: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each box's view, and the boxes of all views."""
    views = [part.new_full((len(part),), view, dtype=torch.long) for view, part in enumerate(boxes)]
    return torch.cat(views), torch.cat(list(boxes))


def _stage_losses(
    judged: Judgement, given: Tensor, targets: Targets, first: bool
) -> tuple[Tensor, Tensor]:
    """Of one view's classes, and of its boxes."""
    best, objects = functional.pad(rotated_iou(given, targets.boxes), (0, 1)).max(1)
    positive = best >= (_FIRST_MATCH if first else _MATCH)
    labels = functional.pad(targets.labels, (0, 1))[objects] * positive
    counted = positive | ~is_ignored(given, targets.ignored)
    # Most boxes are plain background, and a mean over them all would drown the few that teach.
    losses = functional.cross_entropy(judged.logits, labels, reduction="none")
    kind = 4 * (losses * counted).mean()

    given, objects = given[positive], objects[positive]
    errors = offset_loss(judged.offsets[positive], targets.boxes[objects], given)
    if first:
        offsets, bounds = judged.bound_offsets[positive], targets.bounds[objects]
        errors = errors + offset_loss(offsets, bounds, upright(given))
    return kind, errors.sum() / max(1, len(errors))
