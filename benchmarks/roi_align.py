"""`rotated_roi_align` against torchvision's upright kernel: forward and backward, on one thread.

python benchmarks/roi_align.py [--json]

Both get the same random features and gradients, and boxes of the same centres and sizes; ours are
also turned. Our time includes computing the indices and every change of memory layout.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.ops import box_convert, roi_align

from insulab.models.ops import rotated_roi_align

BOXES, CHANNELS, BINS = 512, 256, 7
HEIGHT, WIDTH, STRIDE = 512, 640, 4  # the finest pyramid level of an infrared frame
SIDES = (16, 112)  # the boxes that a detector sends to that level


def seconds(crop: Callable[[Tensor], Tensor], features: Tensor, gradient: Tensor) -> float:
    features.grad = None
    started = time.process_time()
    crop(features).backward(gradient)
    return time.process_time() - started


def measure(
    rounds: int, sampling_ratio: int, layout: torch.memory_format
) -> dict[str, list[float]]:
    torch.manual_seed(0)
    features = torch.randn(1, CHANNELS, HEIGHT // STRIDE, WIDTH // STRIDE)
    features = features.contiguous(memory_format=layout).requires_grad_()
    gradient = torch.randn(BOXES, CHANNELS, BINS, BINS).contiguous(memory_format=layout)
    centres = torch.rand(BOXES, 2) * torch.tensor([WIDTH, HEIGHT])
    sides = torch.empty(BOXES, 2).uniform_(*SIDES)
    turned = torch.cat([centres, sides, torch.empty(BOXES, 1).uniform_(-90, 90)], dim=1)
    upright = box_convert(turned[:, :4], "cxcywh", "xyxy")
    settings = (BINS, 1 / STRIDE, sampling_ratio)
    crops: dict[str, Callable[[Tensor], Tensor]] = {
        "insulab": lambda x: rotated_roi_align(x, [turned], *settings),
        "torchvision": lambda x: roi_align(x, [upright], *settings, aligned=True),
    }
    times: dict[str, list[float]] = {name: [] for name in crops}
    for _ in range(1 + rounds):
        for name, crop in crops.items():
            times[name].append(seconds(crop, features, gradient))
    return {name: values[1:] for name, values in times.items()}  # the first round warms up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--sampling-ratio", type=int, default=2)
    parser.add_argument("--channels-last", action="store_true", help="for both; default: NCHW")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    times = measure(options.rounds, options.sampling_ratio, layout)
    pairs = zip(times["torchvision"], times["insulab"], strict=True)
    ratio = statistics.median(peer / ours for peer, ours in pairs)
    if options.json:
        print(json.dumps({"ratio": ratio, "cpu_seconds": times}))
        return
    for name, values in times.items():
        print(f"{name:<14}{statistics.median(values) * 1e3:>8.1f} ms of CPU")
    print(f"{'ratio':<14}{ratio:>8.1f}")


if __name__ == "__main__":
    main()
