"""The steps from a picture to its faults, as in Figure 9 of the ARG-Mask RCNN paper."""

from collections.abc import Sequence

import cv2
import numpy as np

from insulab.datasets.geometry import corners, lies_in
from insulab.datasets.sample import Pixels
from insulab.models.classifier.mgfnet import MGFNet
from insulab.models.classifier.predictor import Classifier
from insulab.models.inspection.drawing import annotated, shrunk, tag
from insulab.models.inspection.findings import Finding

_PANEL, _COLUMNS, _TITLE = 640, 3, 16
_MOST_MAPS = 7


def figure(pixels: Pixels, findings: Sequence[Finding], classifier: Classifier | None) -> Pixels:
    picture, zoom = shrunk(pixels, _PANEL)
    calm = np.asarray(cv2.GaussianBlur(picture, (0, 0), 1.2), np.uint8)
    strings = [finding for finding in findings if finding.kind == "string"]
    front = _separated(calm, strings, zoom)
    panels = [
        ("Picture", picture),
        ("Edges, after denoising", cv2.Canny(calm, 50, 150, L2gradient=True)[..., None]),
        ("Background separation", 255 * front),
        ("Extracted strings", picture * front),
        ("Faults", annotated(pixels, [finding.row() for finding in findings], _PANEL)),
    ]
    if classifier and isinstance(classifier.network, MGFNet):
        judged = [string for string in strings if string.verdict in classifier.classes]
        judged.sort(key=lambda string: string.verdict == classifier.classes[0])
        for string in judged[:_MOST_MAPS]:
            defect = string.verdict if string.verdict in classifier.classes[1:] else None
            if lies_in(string.region.box, pixels.shape[1], len(pixels)):
                heat = classifier.explain(pixels, string.region.box, defect)
                panels.append((f"Grad-CAM of string {string.string}: {string.verdict}", heat))
    return _sheet(panels, max(len(picture), _PANEL // 4))


def _separated(picture: Pixels, strings: Sequence[Finding], zoom: float) -> Pixels:
    """1 on the strings. GrabCut fits a Gaussian mixture to their colours, and one to the rest's."""
    trimap = np.full(picture.shape[:2], cv2.GC_BGD, np.uint8)
    for string in strings:
        near = corners(string.region.box.grown(1.1))
        cv2.fillPoly(trimap, [np.rint(near * zoom).astype(np.int32)], cv2.GC_PR_BGD)
    for string in strings:
        for outline in string.region.outline or [corners(string.region.box.grown(0.9))]:
            cv2.fillPoly(trimap, [np.rint(outline * zoom).astype(np.int32)], cv2.GC_PR_FGD)
    if 0 < np.count_nonzero(trimap == cv2.GC_PR_FGD) < trimap.size:
        models = np.zeros((2, 1, 65))
        cv2.setRNGSeed(0)
        cv2.grabCut(picture, trimap, (0, 0, 0, 0), models[0], models[1], 2, cv2.GC_INIT_WITH_MASK)
    return np.asarray(trimap == cv2.GC_PR_FGD, np.uint8)[..., None]


def _sheet(panels: Sequence[tuple[str, np.ndarray]], height: int) -> Pixels:
    band = 2 * _TITLE
    rows = -(-len(panels) // _COLUMNS)
    sheet = np.full((rows * (band + height), _COLUMNS * (_PANEL + 8), 3), 255, np.uint8)
    for index, (title, panel) in enumerate(panels):
        row, column = divmod(index, _COLUMNS)
        top, left = row * (band + height) + band, column * (_PANEL + 8) + 4
        zoom = min(_PANEL / panel.shape[1], height / len(panel))
        size = max(1, int(panel.shape[1] * zoom)), max(1, int(len(panel) * zoom))
        sheet[top : top + size[1], left : left + size[0]] = np.atleast_3d(cv2.resize(panel, size))
        tag(sheet, title, (left, top - band + 8), (255, 255, 255), _TITLE)
    return sheet
