import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulab.datasets.sample import RotatedBox
from insulab.datasets.tiles import overlap_for, windows
from insulab.models.inspection.clarity import blur
from insulab.models.inspection.inspector import Inspector
from insulab.models.inspection.settings import Options


@pytest.fixture
def look(models):
    return lambda pixels, **options: Inspector.load(Options.given(models | options)).look(pixels)


@pytest.mark.parametrize(
    ("angle", "place"), [(0, 0.2), (30, 0.2), (-90, 0.2), (90, 0.8), (180, 0.8)]
)
@pytest.mark.parametrize(("colour", "finder"), [("red", "detector"), ("blue", "classifier")])
def test_a_defect_is_placed_from_the_left_or_the_top(look, paint, angle, place, colour, finder):
    pixels = paint({0.2: colour}, (160, 160, 240, 40, angle), (320, 320))
    string, defect = look(pixels)
    assert (string.verdict, defect.found_by, defect.string) == ("broken", finder, 1)
    assert defect.span.start < place < defect.span.end < defect.span.start + 0.35
    marked = np.argwhere(pixels[..., [0, 2]].max(2) > 250).mean(0)[::-1]
    assert np.linalg.norm(marked - defect.region.box[:2]) < defect.region.box.w / 2


def test_the_classifier_has_the_last_word_and_the_detector_is_heard(look, paint):
    [string] = look(paint({0.5: "dim"}))
    assert (string.status, string.detector_verdict) == ("normal", "broken")
    assert "broken" in string.note


def test_either_model_works_alone(look, paint):
    assert [f.status for f in look(paint({0.5: "dim"}), classifier=None)] == ["defective"] * 2
    assert [f.status for f in look(paint({0.5: "blue"}), classifier=None)] == ["normal"]
    cut = paint({0.5: "blue"})[80:120, 40:280]
    assert [f.region.label for f in look(cut, detector=None)] == ["insulator", "broken"]


@pytest.mark.parametrize("classifier", [{}, {"classifier": None}])
def test_a_small_or_blurred_string_is_never_normal(look, paint, classifier):
    for pixels, cause in (
        (paint(box=(160, 100, 120, 10, 0)), "too small"),
        (cv2.GaussianBlur(paint(), (0, 0), 5), "too blurred"),
        (cv2.blur(paint(), (16, 1)), "too blurred"),
    ):
        [string] = look(pixels, **classifier)
        assert (string.status, string.verdict) == ("cannot assess", None)
        assert cause in string.note


def test_a_defect_on_a_string_that_cannot_be_judged_stands(look, paint):
    findings = look(paint({0.5: "dim"}), least_thickness=100)
    assert [finding.status for finding in findings] == ["defective"] * 2


@given(st.floats(2, 4), st.floats(0.5, 1))
def test_blur_is_measured_whatever_the_contrast(sigma, contrast):
    squares = np.kron(np.indices((8, 12)).sum(0) % 2, np.ones((24, 24))) * 255 * contrast
    grey = cv2.GaussianBlur(squares, (0, 0), sigma).astype(np.uint8)
    measured = blur(np.dstack([grey] * 3), RotatedBox(144, 96, 200, 48))
    assert measured == pytest.approx(sigma / 48, rel=0.3)


@pytest.mark.parametrize("edge", [0, 1])
def test_a_small_defect_on_a_seam_is_reported_once(inspect, flight, paint, table, edge):
    left, right = windows(1600, 200, 1024, overlap_for(320))
    seam = (left[2], right[0])[edge]
    pixels = paint({0.5: "red"}, (seam, 100, 480, 60, 0), (1600, 200))
    assert inspect(flight(a=pixels))["defects"] == {"broken": 1}
    string, defect = table("findings")
    assert float(defect["cx"]) == pytest.approx(seam, abs=1)
    assert float(string["w"]) == pytest.approx(480, abs=10)
