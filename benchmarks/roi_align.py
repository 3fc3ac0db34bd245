"""`rotated_roi_align` against torchvision's upright kernel.

Forward and backward together, on one thread, for 512 boxes, 256 channels and 7 x 7 bins. Both get
the same random features and gradients, and boxes of the same centres and sizes; ours are also
turned. Our time includes computing the indices and every change of memory layout.
"""

from functools import partial

import racing
import torch
from torchvision.ops import box_convert, roi_align

from insulab.models.ops import rotated_roi_align

BOXES, CHANNELS, BINS = 512, 256, 7
HEIGHT, WIDTH, STRIDE = 512, 640, 4  # the finest pyramid level of an infrared frame
SIDES = (16, 112)  # the boxes that a detector sends to that level


def contenders(sampling_ratio, layout):
    torch.manual_seed(0)
    features = torch.randn(1, CHANNELS, HEIGHT // STRIDE, WIDTH // STRIDE)
    features = features.contiguous(memory_format=layout).requires_grad_()
    gradient = torch.randn(BOXES, CHANNELS, BINS, BINS).contiguous(memory_format=layout)
    centres = torch.rand(BOXES, 2) * torch.tensor([WIDTH, HEIGHT])
    sides = torch.empty(BOXES, 2).uniform_(*SIDES)
    turned = torch.cat([centres, sides, torch.empty(BOXES, 1).uniform_(-90, 90)], dim=1)
    upright = box_convert(turned[:, :4], "cxcywh", "xyxy")

    def there_and_back(crop, boxes, _):
        features.grad = None
        crop(features, [boxes], BINS, 1 / STRIDE, sampling_ratio).backward(gradient)

    return {
        "torchvision": partial(there_and_back, partial(roi_align, aligned=True), upright),
        "insulab": partial(there_and_back, rotated_roi_align, turned),
    }


def main():
    parser = racing.arguments(__doc__, rounds=7)
    parser.add_argument("--sampling-ratio", type=int, default=2)
    parser.add_argument("--channels-last", action="store_true", help="for both; default: NCHW")
    options = racing.parse(parser, threads=1)
    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    seconds = racing.race(contenders(options.sampling_ratio, layout), range(1 + options.rounds))
    racing.show(options, seconds, BOXES, "boxes", ["torchvision"])


if __name__ == "__main__":
    main()
