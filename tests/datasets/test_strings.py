import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulab.datasets import patches
from insulab.datasets.clipping import WHOLE, Span
from insulab.datasets.geometry import corners
from insulab.datasets.patches import cached_strip, cut_patch, draw_on, straighten
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import Classes, Photo, Region, RotatedBox
from insulab.datasets.strings import cut_strings, stray_defects

CLASSES = Classes(strings=("insulator",), defects=("broken", "dirty"))


def photo(*regions, label=None):
    boxes = [Region(name, (0, 0, 0, 0), RotatedBox(*box)) for name, *box in regions]
    return Photo("a.jpg", 600, 600, "", tuple(boxes), label)


def test_a_string_takes_the_gravest_defect_that_it_holds():
    scene = photo(
        *[("insulator", 300, y, 400, 50) for y in (100, 200, 300)],
        ("dirty", 150, 100, 20, 20),
        ("broken", 400, 100, 40, 20),
        ("dirty", 150, 200, 20, 20),
        ("broken", 300, 500, 20, 20),
    )
    strings = cut_strings(scene, CLASSES)
    assert [string.label for string in strings] == ["broken", "dirty", "normal"]
    assert strings[0].defects[1].span == pytest.approx((0.7, 0.8))
    assert stray_defects(scene, CLASSES) == 1


def test_a_photo_of_a_class_folder_is_one_string_with_no_regions():
    [string] = cut_strings(photo(label="dirty"), Classes((), ("broken", "dirty")))
    assert (string.label, string.defects, string.box) == ("dirty", None, (300, 300, 600, 600, 0))


def test_regions_can_be_strings_with_classes_of_their_own():
    classes = Classes(("normal", "broken"), ("broken",))
    scene = photo(("broken", 300, 100, 400, 50), ("normal", 300, 110, 400, 50))
    found = [(string.label, string.defects) for string in cut_strings(scene, classes)]
    assert found == [("broken", None), ("normal", ())]


@given(st.floats(-180, 180), st.floats(-0.4, 0.4), st.booleans(), st.sampled_from([32, 128]))
def test_a_defects_pixels_span_and_mask_agree_at_any_tilt(angle, along, tall, size):
    turn = np.radians(angle)
    centre = 300 + 400 * along * np.array([np.cos(turn), -np.sin(turn)])
    defect = RotatedBox(*(centre + 10 * np.array([np.sin(turn), np.cos(turn)])), 30, 20, angle)
    pixels = np.zeros((600, 600, 3), np.uint8)
    cv2.fillConvexPoly(pixels, np.rint(corners(defect) - 0.5).astype(np.int32), (255, 255, 255))
    box = (300, 300, 80, 400, angle - 90) if tall else (300, 300, 400, 80, angle)
    [string] = cut_strings(photo(("insulator", *box), ("broken", *defect)), CLASSES)
    [found] = string.defects

    def middle(strip):
        patch = cut_patch(strip, WHOLE, 200).reshape(200, 200, -1)[..., 0]
        return np.argwhere(patch > 127).mean(0) / 199

    strip = straighten(pixels, string.box, size)
    assert np.mean(found.span) == pytest.approx(0.5 + along, abs=1e-3)
    assert middle(strip) == pytest.approx([0.5 + 10 / 88, 0.5 + along], abs=0.02)
    assert middle(draw_on(strip, [found.outline])) == pytest.approx(middle(strip), abs=0.03)


def test_a_string_one_pixel_thick_gives_a_patch():
    strip = straighten(np.full((1, 50, 3), 7, np.uint8), RotatedBox(25, 0.5, 50, 1), 32)
    assert cut_patch(strip, Span(0, 0.1), 32)[16, 16].max() < 70


def test_a_photo_is_decoded_once_for_all_its_strings(tiny_data, monkeypatch):
    scene = max(tiny_data.photos, key=lambda one: len(cut_strings(one, tiny_data.classes)))
    strings, pixels = cut_strings(scene, tiny_data.classes), read_pixels(tiny_data, scene)
    decoded = []
    monkeypatch.setattr(patches, "read_pixels", lambda *_: decoded.append(1) or pixels)
    for string in strings * 2:
        expected = straighten(pixels, string.box, 37)
        assert np.array_equal(cached_strip(tiny_data, string, 37).pixels, expected.pixels)
    assert len(strings) > 1
    assert decoded == [1]
