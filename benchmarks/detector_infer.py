"""ARG-Mask RCNN from JPEG to outlines, against torchvision's Mask R-CNN.

python benchmarks/detector_infer.py BUNDLE DATA [--photos N] [--threads N] [--json]

Ours is `load_model(BUNDLE).predict`, over all its levels. The peers have the same backbone and
cores, and see each photo once, at our finest level. The `peer` is float32 with torchvision's
defaults. The `matched` peer has our precision and our number of proposals. Their weights are
untrained, so each draws as many masks as we find in a photo on average, and not its usual 100.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import torch
from detector_train import limit_proposals, race, show

import insulab
from insulab.datasets.loading import read_dataset
from insulab.datasets.settings import DataSettings
from insulab.datasets.tiles import levels, resized
from insulab.models.detector.baselines import Baseline
from insulab.models.detector.detecting import detect
from insulab.models.hardware import Hardware
from insulab.models.inputs import as_pixels


def peer_of(ours, found, matched):
    torch.manual_seed(0)
    own, hardware = ours.settings, Hardware.detect("auto" if matched else "float32")
    settings = own.model_copy(update={"kind": "mask-rcnn", "weights": "pretrained", "detail": 0})
    network = hardware.place(Baseline(settings, len(ours.classes), masks=True)).eval()
    network.model.roi_heads.detections_per_img = found

    def predict(path):
        pixels = as_pixels(path, ours.scale)
        height, width, _ = pixels.shape
        scale = levels(width, height, own.size, own.detail)[-1].scale
        if matched:
            share = max(1, width * height * (scale / own.size) ** 2)
            limit_proposals(network, round(share * own.proposals))
        whole = settings.model_copy(update={"size": round(scale * max(width, height))})
        with torch.inference_mode(), hardware.autocast():
            return detect(network, whole, ours.classes, (width, height), partial(resized, pixels))

    return predict


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle")
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=20, help="at most; the unseen ones first")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    photos = read_dataset(DataSettings(path=str(options.data))).photos
    photos = sorted(photos, key=lambda photo: photo.split == "train")[: options.photos]
    paths, ours = (
        [options.data / photo.name for photo in photos],
        insulab.load_model(options.bundle),
    )
    found = max(1, round(statistics.mean(len(ours.predict(path)) for path in paths)))
    contenders = {
        "peer": peer_of(ours, found, matched=False),
        "matched": peer_of(ours, found, matched=True),
        "insulab": ours.predict,
    }
    show(race(contenders, [paths[0], *paths]), 1, options.json)


if __name__ == "__main__":
    main()
