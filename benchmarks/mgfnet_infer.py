"""MGFNet from JPEG to verdict, against the same network run plainly.

python benchmarks/mgfnet_infer.py BUNDLE DATA [--photos N] [--threads N] [--json]

Both read each photo's file, cut out its labelled strings, and judge their patches in one batch,
on the same cores. Ours is `load_model(BUNDLE).predict`. The plain one is float32, eager and
channels-first. They take turns, a tenth of the photos at a time.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import insulab
from insulab.datasets.loading import read_dataset
from insulab.datasets.patches import cut_patch, straighten
from insulab.datasets.settings import DataSettings
from insulab.datasets.strings import string_boxes
from insulab.models.classifier.examples import spans_of

ROUNDS = 10


def ours(bundle):
    model = insulab.load_model(bundle)
    return lambda path, boxes: [verdict.label for verdict in model.predict(path, boxes)]


def plain(bundle):
    model = insulab.load_model(bundle)
    network, size = model.network.to(memory_format=torch.contiguous_format), model.settings.size
    normalise = network.normalise
    network.normalise = lambda patches: normalise(patches).contiguous()

    @torch.no_grad()
    def judge(path, boxes):
        photo, strings = np.asarray(Image.open(path).convert("RGB")), []
        for box in boxes:
            strip = straighten(photo, box, size)
            strings.append([cut_patch(strip, span, size) for span in spans_of(box, model.settings)])
        patches = torch.from_numpy(np.concatenate(strings)).to(network.mean.device)
        mirrors = ([], [1], [2], [1, 2]) if model.settings.flips else ([],)
        logits = torch.stack([network(patches.flip(axes)).logits[:, -1] for axes in mirrors])
        logits = logits.mean(0).split([len(string) for string in strings])
        evidence = torch.stack([part.amax(0) for part in logits]).cpu().numpy()
        return [model.classes[verdict] for verdict in model.verdicts.decide(evidence)]

    return judge


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle")
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, help="at most this many, the unseen ones first")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    dataset = read_dataset(DataSettings(path=str(options.data)))
    photos = sorted(dataset.photos, key=lambda photo: photo.split == "train")
    work = [(options.data / photo.name, string_boxes(photo, dataset.classes)) for photo in photos]
    work = [(path, boxes) for path, boxes in work if boxes][: options.photos]
    contenders = {"plain": plain(options.bundle), "insulab": ours(options.bundle)}
    times, verdicts = ({name: [] for name in contenders} for _ in range(2))
    for judge in contenders.values():
        judge(*work[0])
    for part in range(min(ROUNDS, len(work))):
        for name, judge in contenders.items():
            started = time.perf_counter()
            verdicts[name] += [label for job in work[part::ROUNDS] for label in judge(*job)]
            times[name].append(time.perf_counter() - started)

    ratio = statistics.median(slow / fast for slow, fast in zip(*times.values(), strict=True))
    strings, same = len(verdicts["plain"]), sum(map(str.__eq__, *verdicts.values()))
    if options.json:
        print(json.dumps({"ratio": ratio, "strings": strings, "unchanged": same, "seconds": times}))
        return
    for name, seconds in times.items():
        print(f"{name:<8} {strings / sum(seconds):7.1f} strings/s")
    print(f"{ratio:.1f}x, with {same} of {strings} verdicts unchanged")


if __name__ == "__main__":
    main()
