"""MGFNet from JPEG to verdict, against the same network run plainly.

Both read each photo's file, cut out its labelled strings, and judge their patches in one batch.
Ours is `load_model(BUNDLE).predict`. The plain one is float32, eager and channels-first. They take
turns, a tenth of the photos at a time.
"""

from functools import partial

import numpy as np
import racing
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
    racing.use_stock_convolutions(network)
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
    parser = racing.arguments(__doc__)
    parser.add_argument("bundle", nargs="?", help="default: mgfnet-laptop, briefly trained")
    parser.add_argument("folder", nargs="?", help="default: synthetic photos")
    parser.add_argument("--photos", type=int, default=60, help="at most; the unseen ones first")
    options = racing.parse(parser)
    data = racing.photos(options.folder)
    bundle = racing.bundle(options.bundle, "mgfnet-laptop", data)

    dataset = read_dataset(DataSettings(path=str(data)))
    photos = sorted(dataset.photos, key=lambda photo: photo.split == "train")
    work = [(data / photo.name, string_boxes(photo, dataset.classes)) for photo in photos]
    work = [(path, boxes) for path, boxes in work if boxes][: options.photos]
    parts = [work[first::ROUNDS] for first in range(min(ROUNDS, len(work)))]
    judges = {"plain": plain(bundle), "insulab": ours(bundle)}
    verdicts = {name: {} for name in judges}

    def go_through(name, part):
        for path, boxes in part:
            verdicts[name] |= {(path, i): v for i, v in enumerate(judges[name](path, boxes))}

    seconds = racing.race({name: partial(go_through, name) for name in judges}, [work[:1], *parts])
    strings, same = len(verdicts["plain"]), verdicts["plain"].items() & verdicts["insulab"].items()
    more = {"verdicts unchanged": {"insulab": f"{len(same)} of {strings}"}}
    racing.show(options, seconds, strings / len(parts), "strings", ["plain"], more=more)


if __name__ == "__main__":
    main()
