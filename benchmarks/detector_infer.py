"""ARG-Mask RCNN from JPEG to outlines, against torchvision's Mask R-CNN.

Ours is `load_model(BUNDLE).predict`, over all its levels. The peers are those of the training race,
and see each photo once, at our finest level. Their heads are untrained, so each draws as many masks
as we find in a photo on average, and not its usual 100.
"""

import statistics
from functools import partial

import racing
import torch
from detector_train import PEERS, limit_proposals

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
    racing.use_stock_convolutions(network)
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
    parser = racing.arguments(__doc__)
    parser.add_argument("bundle", nargs="?", help="default: arg-laptop, briefly trained")
    parser.add_argument("folder", nargs="?", help="default: synthetic photos")
    parser.add_argument("--photos", type=int, default=20, help="at most; the unseen ones first")
    options = racing.parse(parser)
    data = racing.photos(options.folder)
    ours = insulab.load_model(racing.bundle(options.bundle, "arg-laptop", data))

    photos = read_dataset(DataSettings(path=str(data))).photos
    photos = sorted(photos, key=lambda photo: photo.split == "train")[: options.photos]
    paths = [data / photo.name for photo in photos]
    found = max(1, round(statistics.mean(len(ours.predict(path)) for path in paths)))
    contenders = {
        "Mask R-CNN": peer_of(ours, found, matched=False),
        "matched": peer_of(ours, found, matched=True),
        "insulab": ours.predict,
    }
    racing.show(options, racing.race(contenders, [paths[0], *paths]), 1, "photos", PEERS)


if __name__ == "__main__":
    main()
