"""A bundle's dense part as ONNX: checked against PyTorch, and in int8 if that is asked for."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from insulab.datasets.sample import Dataset
from insulab.errors import InputError, InsulabError
from insulab.models.bundle import Bundle
from insulab.models.classifier.predictor import Classifier
from insulab.models.detector.predictor import Detector
from insulab.models.detector.pyramid import MULTIPLE
from insulab.models.examination import Examination, read_as
from insulab.models.extras import require
from insulab.models.hardware import true_float32
from insulab.models.runtime import Graph
from insulab.progress import say
from insulab.store.files import open_folder

_TOLERANCE = 1e-3  # of the largest output
_CALIBRATION_PHOTOS = 32


def export(
    model: Classifier | Detector,
    out: str | PathLike[str] | None = None,
    data: str | PathLike[str] | None = None,
    int8: bool = False,
) -> dict[str, Any]:
    """Write a bundle that ONNX Runtime runs. With `data`, score it beside the original."""
    require("onnx", "Exporting", "onnx", "onnxscript", "onnxruntime")
    bundle = model.bundle
    if bundle.exported:
        raise InputError(f"{bundle.folder} is already exported. Give the bundle that it came from.")
    if int8 and data is None:
        raise InputError("int8 needs labelled photos to calibrate and to measure on. Add --data.")
    folder = open_folder(out or f"{bundle.folder}-{'int8' if int8 else 'onnx'}")
    if not folder.is_empty():
        raise InputError(f"{folder} is not empty. Remove it, or give another --out.")
    halves = None if data is None else _divided(read_as(data, bundle))
    folder.check_writable()

    say("Tracing the network.")
    dense = model.dense().cpu().eval()
    graph = _traced(dense, model)
    facts: dict[str, Any] = {
        "precision": "int8" if int8 else "float32",
        "difference": _difference(dense, Graph(graph), _trials(model)),
    }
    if not facts["difference"] <= _TOLERANCE:
        raise InsulabError(
            f"ONNX Runtime differs from PyTorch by {facts['difference']:.2g} of the largest "
            f"output, so {bundle.folder} was not exported. Try other releases of the `onnx` extra."
        )
    if halves:
        calibration, validation = halves
        if int8:
            say(f"Calibrating on {len(calibration.photos):,} photos.")
            graph = _quantised(graph, model.dense_inputs(calibration))
        say(f"Scoring both on {len(validation.photos):,} photos.")
        facts["scores"] = _compared(model, graph, Examination(validation, 0))
    bundle.write_export(folder, graph, facts)
    return {"bundle": str(folder), "megabytes": len(graph) / 1e6, **facts}


def _divided(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """Photos to calibrate on, and others to score. No test photo: these scores are to choose by."""
    usable = [photo for photo in dataset.photos if photo.split != "test"]
    scored = [photo for photo in usable if photo.split == "val"]
    if len(scored) in (0, len(usable)):
        scored = usable[1::2]
    if not scored:
        raise InputError(f"{dataset.root} needs at least two photos outside its test split.")
    names = {photo.name for photo in scored}
    rest = [photo for photo in usable if photo.name not in names]
    spread = rest[:: max(1, len(rest) // _CALIBRATION_PHOTOS)][:_CALIBRATION_PHOTOS]
    return replace(dataset, photos=tuple(spread)), replace(dataset, photos=tuple(scored))


def _trials(model: Classifier | Detector) -> list[Tensor]:
    """Random pixels in several shapes, so that a size frozen into the graph shows."""
    size, generator = model.settings.size, torch.Generator().manual_seed(0)
    shapes = [(2, size, size), (1, size, size), (5, size, size)]
    if isinstance(model, Detector):
        shapes = [(1, MULTIPLE * h, MULTIPLE * w) for h, w in ((4, 6), (1, 2), (7, 3))]
    return [255 * torch.rand(*shape, 3, generator=generator) for shape in shapes]


def _traced(dense: nn.Module, model: Classifier | Detector) -> bytes:
    free: dict[int, Any] = {0: torch.export.Dim("patches")}
    if isinstance(model, Detector):
        free = {1: MULTIPLE * torch.export.Dim("rows"), 2: MULTIPLE * torch.export.Dim("columns")}
    with _quiet():
        program = torch.onnx.export(
            dense,
            (_trials(model)[0],),
            input_names=["pixels"],
            dynamic_shapes=[free],
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return bytes(proto.SerializeToString())


def _difference(dense: nn.Module, graph: Graph, trials: Iterable[Tensor]) -> float:
    with torch.inference_mode():
        gaps = [
            (ours - theirs).abs().max() / ours.abs().max().clamp(min=1)
            for pixels in trials
            for ours, theirs in zip(dense(pixels), graph.outputs(pixels), strict=True)
        ]
    return float(torch.stack(gaps).max())


def _quantised(graph: bytes, inputs: Iterable[Tensor]) -> bytes:
    """The convolutions and what lies between them. Attention and heads stay in float32."""
    import onnx
    from onnxruntime import quantization

    proto = onnx.load_from_string(graph)
    chosen, made = [], set[str]()
    for node in proto.graph.node:
        follows = node.op_type in ("Relu", "MaxPool", "Add", "Resize") and made & set(node.input)
        if node.op_type == "Conv" or follows:
            chosen.append(node.name)
            made.update(node.output)
    feeds = ({"pixels": pixels.float().cpu().numpy()} for pixels in inputs)
    with TemporaryDirectory(prefix="insulab-") as scratch, _quiet():
        source, target = Path(scratch, "float32.onnx"), Path(scratch, "int8.onnx")
        source.write_bytes(graph)
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            nodes_to_quantize=chosen,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,  # with all eight bits, sums overflow on CPUs without VNNI
        )
        return target.read_bytes()


def _compared(model: Classifier | Detector, graph: bytes, exam: Examination) -> dict[str, Any]:
    with TemporaryDirectory(prefix="insulab-") as scratch, true_float32():
        model.bundle.write_export(open_folder(scratch), graph, {})
        before, after = model.score(exam), type(model)(Bundle.open(scratch)).score(exam)
    return {
        "photos": len(exam.dataset.photos),
        "synthetic": exam.dataset.synthetic,
        "pytorch": {name: before[name] for name in before["intervals"]},
        "onnx": {name: after[name] for name in before["intervals"]},
    }


@contextmanager
def _quiet() -> Iterator[None]:
    """Both tools give advice that is meant for us, and not for our users."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
