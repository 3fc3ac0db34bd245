import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from insulab.models.classifier.verdicts import Verdicts, auc


def sample(count, share):
    """Evidence whose true log-odds are 2 * (evidence - 5) + log(share / (1 - share))."""
    rng = np.random.default_rng(0)
    labels = (rng.random(count) < share).astype(np.int64)
    return rng.normal(4 + 2 * labels)[:, None], labels


def test_the_gravest_defect_that_passes_its_threshold_is_the_verdict():
    verdicts = Verdicts(thresholds=[0, 1], slopes=[1, 1], offsets=[0, 0])
    assert verdicts.decide(np.array([[-1, 0.5], [0.1, 9], [-1, 2]])).tolist() == [0, 1, 2]
    assert verdicts.probabilities(np.zeros((1, 2))).tolist() == [[0.25, 0.5, 0.25]]


def test_thresholds_balance_the_classes_and_scores_follow_their_mix():
    verdicts = Verdicts.fit(*sample(20_000, share=0.05))
    assert verdicts.thresholds[0] == pytest.approx(5, abs=0.1)
    chance = verdicts.probabilities(np.array([[6.0]]))[0, 1]
    assert chance == pytest.approx(expit(2 + np.log(0.05 / 0.95)), abs=0.04)


@pytest.mark.parametrize("budget", [0, 0.02, 0.5])
def test_a_false_alarm_budget_is_used_up_and_not_exceeded(budget):
    evidence, labels = sample(400, share=0.5)
    flagged = Verdicts.fit(evidence, labels, budget).decide(evidence)[labels == 0]
    assert flagged.sum() == int(budget * len(flagged))


def test_auc_agrees_with_scikit_learn_and_calling_everything_normal_is_chance():
    evidence, labels = sample(500, share=0.1)
    assert auc(evidence.round(), labels) == pytest.approx(roc_auc_score(labels, evidence.round()))
    assert auc(np.full_like(evidence, -9), labels) == 0.5
