import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from insulab.datasets.loading import load_dataset, read_dataset
from insulab.datasets.photos import decode, read_pixels
from insulab.datasets.settings import DataSettings
from insulab.errors import InputError


def saved(image, kind, orientation=1, **options):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    image.save(buffer, kind, exif=exif, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("frame", ["shown", "stored"])
@pytest.mark.parametrize("kind", ["jpeg", "tiff"])
def test_labels_stay_on_their_object(data_folder, orientation, frame, kind):
    stored = Image.new("L", (64, 48))
    stored.paste(255, (8, 8, 24, 16))
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(stored, "png", orientation))))
    seen = shown if frame == "shown" else stored
    points = np.reshape(seen.getbbox(), (2, 2)).tolist()
    labels = {
        "shapes": [{"label": "spot", "shape_type": "rectangle", "points": points}],
        "imageWidth": seen.width,
        "imageHeight": seen.height,
    }
    path = data_folder({f"a.{kind}": saved(stored, kind, orientation), "a.json": labels})
    # A quarter turn shows in the stated size. Flips do not, and labels are then taken as shown.
    told = "stored" if frame == "stored" and orientation < 5 else None
    dataset = read_dataset(DataSettings(path=path, label_frame=told))
    [photo] = dataset.photos
    bright = Image.fromarray(read_pixels(dataset, photo)[..., 0] > 128)
    assert bright.size == shown.size == (photo.width, photo.height)
    assert bright.getbbox() == shown.getbbox() == photo.regions[0].bounds
    assert any("EXIF" in note for note in dataset.notes) == (1 < orientation < 5 and not told)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("L", "png"),
        ("RGBA", "png"),
        ("P", "png"),
        ("CMYK", "jpeg"),
        ("RGB", "webp"),
        ("RGB", "mpo"),
    ],
)
def test_every_kind_of_photo_becomes_rgb(mode, kind):
    colour = (102, 102, 102) if mode == "L" else (204, 102, 51)
    more = {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]} if kind == "mpo" else {}
    values = decode(saved(Image.new("RGB", (32, 16), colour).convert(mode), kind, **more)).values
    assert (values.shape, values.dtype) == ((16, 32, 3), np.uint8)
    np.testing.assert_allclose(values[8, 8], colour, atol=3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header():
    png = bytearray(saved(Image.new("L", (1, 1)), "png"))
    png[16:24] = struct.pack(">II", 16_000, 16_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(ValueError, match="more than 250,000,000 pixels"):
        decode(bytes(png))


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_raw_frames_share_one_scale_that_the_test_split_does_not_set(data_folder, picture, dtype):
    files = {}
    for seed, (split, peak) in enumerate([("train", 7400), ("val", 7200), ("test", 30_000)] * 2):
        readings = 7000 + np.asarray(picture(seed))[..., 0] / 255 * (peak - 7000)
        readings[:8, :8], readings[50, 50] = 7100, 65_535  # a known patch and a stuck pixel
        files[f"{split}/c{seed % 2}/{seed}.tif"] = Image.fromarray(readings.astype(dtype))
    path = data_folder(files)
    dataset = load_dataset(DataSettings(path=path), 0)
    assert dataset.scale == pytest.approx((7000, 7400), abs=10)
    frames = [read_pixels(dataset, photo) for photo in dataset.photos]
    assert len({tuple(frame[0, 0]) for frame in frames}) == 1
    assert len(np.unique(frames[-1])) > 100
    assert read_dataset(DataSettings(path=path, scale=(0, 9))).scale == (0, 9)


def test_a_photo_that_changes_after_the_check_is_refused(data_folder, picture):
    dataset = read_dataset(DataSettings(path=data_folder({"a/1.png": 0, "b/2.png": 1})))
    picture(2).save(Path(dataset.root, "a/1.png"))
    Path(dataset.root, "b/2.png").unlink()
    for photo in dataset.photos:
        with pytest.raises(InputError, match=f"{photo.name} .* has changed or gone"):
            read_pixels(dataset, photo)
