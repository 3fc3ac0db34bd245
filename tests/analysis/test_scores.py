import json

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from insulab.analysis.scores import classification_scores

CLASSES = ["normal", "breakage", "pollution", "thunderstroke"]


def lone(count):
    return [f"photo {n}" for n in range(count)]


def test_scores_agree_with_scikit_learn():
    labels, predicted = np.random.default_rng(0).choice(4, (2, 200), p=[0.7, 0.1, 0.1, 0.1])
    scores = classification_scores(labels, predicted, CLASSES, lone(200))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    balanced = metrics.balanced_accuracy_score(labels, predicted)
    assert scores["balanced_accuracy"] == pytest.approx(balanced)
    abnormal = metrics.accuracy_score(labels > 0, predicted > 0)
    assert scores["abnormal_accuracy"] == pytest.approx(abnormal)
    assert scores["confusion"] == metrics.confusion_matrix(labels, predicted).tolist()
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores
    assert classification_scores(labels, predicted, CLASSES, lone(200)) == scores


def test_an_absent_class_is_left_out():
    scores = classification_scores([0, 0, 3], [0, 1, 3], CLASSES, lone(3))
    assert list(scores["recall"].values()) == [0.5, None, None, 1.0]
    assert scores["balanced_accuracy"] == 0.75


@pytest.mark.parametrize(("right", "count"), [(1, 1), (5, 5), (0, 8), (17, 20), (900, 1000)])
def test_lone_strings_get_the_exact_binomial_interval(right, count):
    predicted = [0] * right + [1] * (count - right)
    scores = classification_scores([0] * count, predicted, CLASSES, lone(count))
    exact = binomtest(right, count).proportion_ci()
    assert scores["intervals"]["accuracy"] == pytest.approx(list(exact), abs=0.02)


def test_copies_within_a_group_add_no_certainty():
    labels, predicted = [0, 1] * 10, [0, 1] * 8 + [1, 0] * 2
    once = classification_scores(labels, predicted, CLASSES, lone(20))
    copied = classification_scores(labels * 30, predicted * 30, CLASSES, lone(20) * 30)
    for name, interval in once["intervals"].items():
        assert copied["intervals"][name] == pytest.approx(interval)


@pytest.mark.parametrize(
    ("counts", "recalls"), [([60, 4], [0.95, 0.7]), ([3, 3, 3, 3], [0.8, 0.8, 0.8, 0.8])]
)
def test_the_balanced_interval_covers_the_truth_with_rare_classes(counts, recalls):
    rng = np.random.default_rng(1)
    labels, recalls = np.repeat(range(len(counts)), counts), np.array(recalls)
    covered = 0
    for _ in range(100):
        predicted = np.where(rng.random(len(labels)) < recalls[labels], labels, labels ^ 1)
        scores = classification_scores(labels, predicted, CLASSES, lone(len(labels)))
        low, high = scores["intervals"]["balanced_accuracy"]
        covered += low <= recalls.mean() <= high
    assert covered >= 95


def test_each_class_that_is_present_has_an_interval_for_its_recall():
    scores = classification_scores([0] * 5 + [1], [0] * 6, ["normal", "a", "b"], list("uvwxyz"))
    assert scores["recall_intervals"] == {
        "normal": pytest.approx([0.478, 1], abs=0.02),  # Clopper-Pearson for 5 of 5
        "a": pytest.approx([0, 0.975], abs=0.02),
    }
