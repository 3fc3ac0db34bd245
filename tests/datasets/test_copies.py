import io

import numpy as np
import pytest
from PIL import Image

from insulab.datasets.copies import copies_of, signature_of
from insulab.datasets.sample import Photo


def photo_of(name, image):
    return Photo(name, *image.size, name, signature=signature_of(np.asarray(image)))


@pytest.mark.parametrize("pose", [None, *Image.Transpose])
def test_a_small_rough_copy_is_found_in_any_pose(picture, pose):
    photos = [photo_of(str(seed), picture(seed)) for seed in range(50)]
    copy, buffer = picture(7).resize((80, 60)), io.BytesIO()
    (copy if pose is None else copy.transpose(pose)).save(buffer, "JPEG", quality=40)
    assert copies_of([photo_of("copy", Image.open(buffer)).signature], photos) == {"7"}


def test_the_same_horizon_does_not_make_a_copy(picture):
    horizon = Image.new("RGB", (160, 120), "skyblue")
    horizon.paste("darkgreen", (0, 60, 160, 120))
    first, second = (photo_of(str(i), Image.blend(horizon, picture(i), 0.3)) for i in range(2))
    assert copies_of([first.signature], [first, second]) == {"0"}


def test_copies_siblings_and_stated_groups_join_up(surveyed, picture):
    files = {
        "good/a.png": 0,
        "good/a small.jpg": picture(0).resize((80, 60)),
        "good/b_jpg.rf.01.jpg": 1,
        "good/b_jpg.rf.02.jpg": 2,
        "good/tower7_1.jpg": 3,
        "bad/tower7_2.jpg": 4,
        "bad/z.jpg": picture(4).transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    }

    def groups(**settings):
        return {photo.group for photo in surveyed(files, **settings).photos}

    assert len(groups()) == 4
    assert len(groups(copy_likeness=1)) == 6
    assert groups(group_pattern=r"/(tower\d+|[abz])") == {"a", "b", "tower7"}


def test_folders_group_photos_across_classes(surveyed):
    files = {"Good/t1/a.jpg": 0, "bad/t1/b.jpg": 1, "bad/t2/c.jpg": 2}
    assert [p.group for p in surveyed(files, group_by_folder=True).photos] == ["t1", "t1", "t2"]


def test_a_long_run_of_still_frames_is_one_group(surveyed, picture):
    noise = np.random.default_rng(0).integers(-3, 4, (60, 30, 40, 3))
    frames = (np.asarray(picture(0, (40, 30))) + noise).clip(0, 255).astype(np.uint8)
    found = surveyed({f"c/{i}.png": Image.fromarray(frame) for i, frame in enumerate(frames)})
    assert len({photo.group for photo in found.photos}) == 1
