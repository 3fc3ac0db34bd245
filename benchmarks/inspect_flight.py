"""`insulab inspect` against a plain loop over the same two models.

Both decode every photo, find and judge its strings, and write the same pictures and Labelme files;
loading the bundles is not timed. The plain loop takes one photo at a time, in float32, eager and
channels-first, with its batch norms as they are. Exports that lie beside both bundles are timed
too. `--detail 0` does less than the others: the detector sees no tiles, so it places no small
defect.
"""

import csv
import json
import os
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import cv2
import racing
import torch
from torch import nn
from torchvision.ops import FeaturePyramidNetwork

import insulab
from insulab.models.inspection.flight import Flight, inspect_shot
from insulab.models.inspection.inspector import Inspector
from insulab.models.inspection.pictures import Reporter
from insulab.models.inspection.settings import Options
from insulab.models.inspection.tables import write_tables
from insulab.store.files import open_folder

RATE, LIVE_SECONDS = 30, 15


def contenders(bundles):
    found = {"insulab": bundles}
    for name, suffix in (("ONNX float32", "onnx"), ("ONNX int8", "int8")):
        exports = {family: Path(f"{bundle}-{suffix}") for family, bundle in bundles.items()}
        if all(export.exists() for export in exports.values()):
            found[name] = exports
    return found | {f"{name}, --detail 0": found[name] | {"detail": 0} for name in [*found][-1:]}


def plain(photos, out, bundles):
    with patch("insulab.models.detector.predictor.fold_batch_norms"):
        inspector = Inspector.load(Options.given(bundles | {"precision": "float32"}))
    classifier = inspector.classifier.network
    inspector.classifier._for_inference = lambda dtype: classifier
    for network in (inspector.first.network, classifier):
        racing.use_stock_convolutions(network)
    backbone = inspector.first.network.get_submodule(inspector.first._pyramid)
    for module in (*backbone.modules(), *classifier.modules()):
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous()
            module.register_forward_pre_hook(lambda _, given: given[0].contiguous())
        if isinstance(module, FeaturePyramidNetwork):  # once, and not in each RoIAlign
            module.register_forward_hook(
                lambda _, given, maps: {
                    name: level.contiguous(memory_format=torch.channels_last)
                    for name, level in maps.items()
                }
            )
    flight, reporter = Flight.at(open_folder(photos)), Reporter(inspector, open_folder(out))
    started = time.perf_counter()
    reports = [inspect_shot(reporter, flight.folder, shot) for shot in flight.shots]
    seconds = time.perf_counter() - started
    write_tables(reports, out)
    return seconds


def linked(photos, count, folder):
    folder.mkdir()
    for number, photo in enumerate(islice(cycle(photos), count)):
        (folder / f"{number:04d}{photo.suffix}").symlink_to(photo.resolve())
    return folder


def statuses(out):
    with (out / "photos.csv").open(encoding="utf-8-sig") as file:
        return [row["status"] for row in csv.DictReader(file)]


def speed(photos, bundles, scratch, options):
    folder, ours = linked(photos, options.photos, scratch / "flight"), contenders(bundles)
    seconds = {name: [] for name in ("plain", *ours)}
    for turn in range(options.rounds):
        seconds["plain"].append(plain(folder, scratch / f"plain {turn}", bundles))
        for name, given in ours.items():
            summary = insulab.inspect(folder, scratch / f"{name} {turn}", **given)
            seconds[name].append(options.photos / summary["per_second"])
    expected = statuses(scratch / "plain 0")
    same = {name: sum(map(str.__eq__, statuses(scratch / f"{name} 0"), expected)) for name in ours}
    more = {f"statuses unchanged, of {options.photos}": same}
    racing.show(options, seconds, options.photos, "photos", ["plain"], more=more)


def live(photos, bundles, scratch):
    size, clip = cv2.imread(photos[0]).shape[1::-1], scratch / "clip.mp4"
    writer = cv2.VideoWriter(clip, cv2.VideoWriter.fourcc(*"mp4v"), RATE, size)
    for photo in islice(cycle(photos), RATE * LIVE_SECONDS):
        writer.write(cv2.resize(cv2.imread(photo), size))
    writer.release()
    return {
        name: {"frames/s": insulab.inspect(clip, scratch / name, live=True, **given)["per_second"]}
        for name, given in contenders(bundles).items()
    }


def memory(photos, bundles, scratch):
    peaks, (name, given) = {}, contenders(bundles).popitem()
    for count in (100, 1000):
        folder, out = linked(photos, count, scratch / str(count)), scratch / f"{count} out"
        words = [sys.executable, "-m", "insulab", "inspect", str(folder), f"--out={out}"]
        words += [f"--{option}={value}" for option, value in given.items()]
        to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
        process = os.posix_spawn(sys.executable, words, os.environ, file_actions=to_stderr)
        _, status, usage = os.wait4(process, 0)
        assert status == 0
        peaks[f"{count:,} photos, {name}"] = {"MB": usage.ru_maxrss / 1000}  # as Linux counts
    return peaks


def main():
    parser = racing.arguments(__doc__, rounds=3)
    for name in ("detector", "classifier"):
        parser.add_argument(name, nargs="?", help="default: a laptop preset, briefly trained")
    parser.add_argument("folder", nargs="?", help="default: synthetic photos")
    parser.add_argument("--photos", type=int, default=30)
    instead = {live: "frames/s from a camera", memory: "peak memory for 100 and 1,000 photos"}
    for other, text in instead.items():
        parser.add_argument(
            f"--{other.__name__}", dest="other", action="store_const", const=other, help=text
        )
    options = parser.parse_args()

    data = racing.photos(options.folder)
    photos = [data / shot.name for shot in Flight.at(open_folder(data)).shots if not shot.flaw]
    bundles = {
        "detector": racing.bundle(options.detector, "arg-laptop", data),
        "classifier": racing.bundle(options.classifier, "mgfnet-laptop", data),
    }
    with tempfile.TemporaryDirectory() as scratch:
        if options.other:
            rows = options.other(photos, bundles, Path(scratch))
            print(json.dumps(rows) if options.json else racing.table(rows))
        else:
            speed(photos, bundles, Path(scratch), options)


if __name__ == "__main__":
    main()
