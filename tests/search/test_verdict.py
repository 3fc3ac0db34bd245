from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from insulab.analysis.paired import Gain, paired_gain
from insulab.models.classifier.verdicts import auc
from insulab.search.jury import set_aside
from insulab.search.settings import VerdictSettings
from insulab.search.verdict import read


def simulated_search(rng, gain):
    """Twenty trials and a verdict, where a third of the settings truly gain on the defaults.

    A setting's evidence for a string has luck of its own, which no seed averages away.
    """
    labels, blocks = np.arange(100) % 2, np.arange(100) // 10

    def evidence(strength, seeds):
        own = rng.normal(0, 0.5, (100, 1))
        return [strength * labels[:, None] + hard + own + noise for noise in seeds]

    def table(strength):
        subsets = [blocks >= 0, *(blocks != block for block in range(10))]
        trained = evidence(strength, rng.normal(0, 0.5, (3, 100, 1)))
        return np.array([[auc(e[kept], labels[kept]) for kept in subsets] for e in trained])

    strengths, hard = 1 + gain * (np.arange(20) % 3 == 1), rng.normal(0, 0.7, (100, 1))
    swept = [auc(evidence(s, rng.normal(0, 0.5, (1, 100, 1)))[0], labels) for s in strengths]
    finalists = 1 + np.argsort(swept[1:])[::-1][:2]
    hard = rng.normal(0, 0.7, (100, 1))  # other photos
    control = table(strengths[0])
    gains = [paired_gain(table(strengths[trial]) - control, 0.975) for trial in finalists]
    return read(gains, first_won=np.argmax(swept) != 0)[0]


@pytest.mark.parametrize(("gain", "reading"), [(0, "no clear gain"), (1.2, "better")])
def test_noise_and_a_planted_gain_read_right_nine_times_in_ten(gain, reading):
    readings = Counter(simulated_search(np.random.default_rng(seed), gain) for seed in range(200))
    print(readings)
    assert readings[reading] >= 180


UP, FLAT, DOWN = Gain(0.2, 0.1, 0.3), Gain(0.3, -0.1, 0.7), Gain(-0.2, -0.3, -0.1)


@pytest.mark.parametrize(
    ("gains", "first_won", "expected"),
    [
        ([FLAT, UP], True, ("better", 1)),
        ([DOWN, FLAT], True, ("worse", 0)),
        ([None, FLAT], True, ("worse", 0)),
        ([FLAT, DOWN], True, ("no clear gain", 0)),
        ([DOWN, DOWN], False, ("no clear gain", 0)),  # the defaults won the sweep
    ],
)
def test_readings(gains, first_won, expected):
    assert read(gains, first_won) == expected


def test_a_score_that_one_block_decides_has_no_interval():
    assert paired_gain([[0.1, 0.1, np.nan], [0.1, 0.1, np.nan]], 0.95) is None


def groups(dataset, *splits):
    return {photo.group for photo in dataset.only(splits).photos}


def test_the_jury_is_new_to_the_sweep_and_neither_holds_the_test_split(tiny_recipe, tiny_data):
    jury = set_aside(tiny_data, tiny_recipe, VerdictSettings())
    assert groups(jury.judged, "val") == set(jury.blocks) < groups(tiny_data, "train")
    assert not set(jury.blocks) & groups(jury.searched, "train", "val", "test")
    assert groups(jury.judged, "train") == groups(jury.searched, "train")
    for seen in (jury.judged, jury.searched):
        assert not groups(seen, "train", "val", "test") & groups(tiny_data, "test")


def test_too_few_groups_all_stay_with_the_sweep(tiny_recipe, tiny_data):
    photos = [replace(p, group=f"{p.split}{n % 2}") for n, p in enumerate(tiny_data.photos)]
    few = replace(tiny_data, photos=tuple(photos))
    jury = set_aside(few, tiny_recipe, VerdictSettings())
    assert "has 2 groups of photos, too few" in jury.excuse
    assert jury.searched.photos == few.only(["train", "val"]).photos


def test_calling_everything_normal_cannot_win_on_99_per_cent_normal_data():
    labels, rng = (np.arange(1000) < 10).astype(int), np.random.default_rng(0)
    modest = labels[:, None] + rng.normal(size=(1000, 1))
    assert auc(np.full((1000, 1), -9.0), labels) == 0.5 < auc(modest, labels)
