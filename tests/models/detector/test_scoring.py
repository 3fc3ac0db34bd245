from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from insulab.datasets.sample import IGNORE, Photo
from insulab.models.detector.detecting import Detection
from insulab.models.detector.matching import match
from insulab.models.detector.mistakes import BACKGROUND, prediction_rows
from insulab.models.detector.scoring import Results

CLASSES, SIDE = ["insulator", "broken"], 200
HALF = dict.fromkeys(CLASSES, 0.5)


def judged(regions, detections, name="a"):
    return match(Photo(name, SIDE, SIDE, name, tuple(regions)), detections, CLASSES)


@pytest.fixture(scope="module")
def guesses(region):
    """Photos with crowds, and detections that are near, doubled, misnamed or nowhere."""
    rng, photos = np.random.default_rng(0), []

    def anywhere():
        return rng.uniform((30, 30, 20, 10, -90), (170, 170, 70, 40, 90))

    for _ in range(30):
        truth, found = [], []
        for _ in range(rng.integers(5)):
            label, box = rng.choice(CLASSES), anywhere()
            crowd = rng.random() < 0.25
            shape = region(label, box * (1, 1, 1 + crowd, 1 + crowd, 1))
            truth.append(replace(shape, crowd=crowd))
            for _ in range(rng.integers(4)):
                name = label if rng.random() < 0.9 else rng.choice(CLASSES)
                found.append(region(name, box + rng.normal(0, (2, 2, 2, 1, 4))))
        found += [region(rng.choice(CLASSES), anywhere()) for _ in range(rng.integers(3))]
        # Rounded, so that some scores tie.
        photos.append((truth, [Detection(one, round(rng.random(), 2)) for one in found]))
    return photos


@pytest.fixture(scope="module")
def matches(guesses):
    return [judged(*photo, f"{number:02}") for number, photo in enumerate(guesses)]


def as_coco(image, region):
    left, top, right, bottom = region.bounds
    mask = rle.merge(rle.frPyObjects([region.outline[0].ravel().tolist()], SIDE, SIDE))
    return {
        "image_id": image,
        "category_id": CLASSES.index(region.label),
        "bbox": [left, top, right - left, bottom - top],
        "segmentation": mask,
        "area": float(rle.area(mask)),
        "iscrowd": int(region.crowd),
    }


@pytest.mark.parametrize(("kind", "prefix"), [("bbox", ""), ("segm", "mask_")])
def test_average_precision_is_that_of_pycocotools(guesses, matches, kind, prefix):
    objects = [as_coco(n, one) for n, (truth, _) in enumerate(guesses) for one in truth]
    found = [
        as_coco(n, one.region) | {"score": one.score}
        for n, (_, detections) in enumerate(guesses)
        for one in detections
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": n, "width": SIDE, "height": SIDE} for n in range(len(guesses))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [one | {"id": n} for n, one in enumerate(objects, start=1)],
    }
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes(found), kind)
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    ours = Results(matches).flat(HALF, masks=True)
    assert 0.1 < judge.stats[0] < judge.stats[1] < 0.9
    assert [ours[f"{prefix}ap"], ours[f"{prefix}ap50"]] == pytest.approx(judge.stats[:2], abs=1e-9)


def test_scores_are_the_same_however_the_photos_are_shared_out(matches):
    alone, shared = Results(matches), Results([m for rank in (2, 0, 1) for m in matches[rank::3]])
    assert shared.thresholds() == alone.thresholds()
    assert shared.scores(HALF, masks=True) == alone.scores(HALF, masks=True)


def test_the_last_row_of_table_3(region):
    here, there = (region("broken", (x, 50, 30, 10, 0), "rotated") for x in (50, 150))
    hit, alarm, doubt = Detection(here, 0.9), Detection(there, 0.8), Detection(here, 0.1)
    photos = [[hit]] * 311 + [[hit, alarm]] * 5 + [[doubt]] * 4
    results = Results([judged([here], found, str(n)) for n, found in enumerate(photos)])
    scores = results.flat(HALF, masks=False)
    assert (scores["tp"], scores["fp"], scores["fn"]) == (316, 5, 4)
    assert (round(scores["precision"], 3), round(scores["recall"], 3)) == (0.984, 0.988)
    rows = [(row["label"], row["predicted"]) for row in prediction_rows(results, HALF, "test")]
    pairs = [("broken", "broken"), (BACKGROUND, "broken"), ("broken", BACKGROUND)]
    assert [rows.count(pair) for pair in pairs] == [316, 5, 4]


def test_a_string_that_leans_the_other_way_is_right_only_as_an_upright_box(region):
    leaning, crossing = (region("insulator", (99, 99, 120, 20, angle)) for angle in (45, -45))
    scores = Results([judged([leaning], [Detection(crossing, 1)])]).flat(HALF, masks=True)
    assert (scores["ap50"], scores["rotated_ap50"], scores["mask_ap50"]) == (1, 0, 0)


def test_an_empty_mask_is_a_wrong_one(region):
    truth, bare = (region("broken", (99, 99, 60, 20, 9), shape) for shape in ("outline", "rotated"))
    scores = Results([judged([truth], [Detection(bare, 1)])]).flat(HALF, masks=True)
    assert (scores["rotated_ap50"], scores["mask_ap50"]) == (1, 0)


def test_what_lies_in_an_area_to_ignore_is_neither_right_nor_wrong(region):
    truth, inside = (region("broken", (x, 50, 20, 10, 30)) for x in (30, 150))
    area = region(IGNORE, (150, 50, 80, 80, 0), "crowd")
    results = Results([judged([truth, area], [Detection(inside, 0.9), Detection(truth, 0.8)])])
    scores = results.flat(HALF, masks=True)
    assert [scores[name] for name in ("ap50", "rotated_ap50", "mask_ap50", "fp")] == [1, 1, 1, 0]


def test_a_threshold_parts_the_right_from_the_wrong(region):
    here, there = (region("broken", (x, 50, 30, 10, 0)) for x in (50, 150))
    results = Results([judged([here], [Detection(here, 0.4), Detection(there, 0.2)])])
    assert results.thresholds() == pytest.approx({"insulator": 0.5, "broken": 0.3})


def test_finding_nothing_scores_zero_and_boxes_alone_give_no_mask_score(region):
    results = Results([judged([region("broken", (50, 50, 30, 10, 0), "upright")], [])])
    scores = results.scores(results.thresholds(), masks=True)
    assert (scores["ap50"], scores["mask_ap50"], scores["fn"]) == (0, None, 1)
    assert scores["per_class"]["insulator"]["ap50"] is None


@pytest.mark.parametrize("photos", [1, 10])
def test_finding_all_or_nothing_in_a_few_photos_is_not_certain(region, photos):
    truth, surest = region("broken", (50, 50, 30, 10, 0)), 0.025 ** (1 / photos)
    for found, interval in (([], [0, 1 - surest]), ([Detection(truth, 1)], [surest, 1])):
        results = Results([judged([truth], found, str(number)) for number in range(photos)])
        assert results.scores(HALF, False)["intervals"]["ap50"] == pytest.approx(interval)


def test_a_vast_outline_is_only_a_wrong_one(region):
    truth, vast = (region("broken", (99, 99, side, side, 9)) for side in (20, 1e9))
    assert Results([judged([truth], [Detection(vast, 1)])]).flat(HALF, True)["mask_ap50"] == 0
