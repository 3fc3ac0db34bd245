import pytest

from insulab.analysis.topsis import topsis


def test_table_4_of_the_paper_by_its_own_equations():
    accuracy = [75.85, 71.56, 79.49, 87.63, 72.51, 97.28]
    seconds = [0.54, 0.17, 0.22, 0.31, 0.16, 0.17]
    expected = [0.0732, 0.6537, 0.6874, 0.6093, 0.6684, 0.9767]
    assert topsis(accuracy, seconds) == pytest.approx(expected, abs=5e-5)


def test_the_best_at_both_gets_one_and_the_worst_zero():
    assert topsis([0.9, 0.5], [1, 2]).tolist() == [1, 0]


def test_the_weights_settle_a_trade():
    assert topsis([0.9, 0.5], [2, 1], (1, 0)).tolist() == [1, 0]
    assert topsis([0.9, 0.5], [2, 1], (0, 1)).tolist() == [0, 1]


def test_equals_tie():
    assert topsis([0, 0], [1, 1]).tolist() == [1, 1]
    assert topsis([0.5], [1]).tolist() == [1]
