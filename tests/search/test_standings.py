from datetime import UTC, datetime

import pytest

from insulab.search.allowance import Allowance
from insulab.search.settings import SweepSettings
from insulab.search.standings import leaders


def trials(*results):
    return [
        {
            "number": n,
            "goal": "max",
            "status": status,
            "value": value,
            "metrics": {"per_second": speed},
        }
        for n, (status, value, speed) in enumerate(results)
    ]


FIELD = trials(
    ("complete", 0.90, 10),
    ("complete", 0.89, 30),
    ("complete", 0.80, 20),  # the one before is better in both
    ("complete", 0.50, 40),
    ("pruned", 0.99, 99),
    ("complete", 0.90, 10),
)


@pytest.mark.parametrize(("weight", "order"), [(0, [0]), (0.1, [1, 0, 3]), (0.99, [3, 1, 0])])
def test_the_weight_of_speed_picks_from_the_pareto_front(weight, order):
    assert [trial["number"] for trial in leaders(FIELD, weight)] == order


def spent(*spans):
    return [
        {"started": datetime.fromtimestamp(start, UTC), "seconds": seconds, "gpus": 0.5}
        for start, seconds in spans
    ]


def test_minutes_count_side_by_side_trials_once_and_pauses_not_at_all():
    recorded = spent((0, 600), (60, 60), (300, 600), (90_000, 300))
    assert Allowance(SweepSettings(minutes=21), recorded, 0).used_up() is None
    assert Allowance(SweepSettings(minutes=20), recorded, 0).used_up() == "sweep.minutes=20"


def test_gpu_hours_count_each_sittings_share_of_a_gpu():
    allowance = Allowance(SweepSettings(gpu_hours=1), spent((0, 3600)), gpus=0.25)
    allowance.spend(7000)
    assert allowance.used_up() is None
    allowance.spend(200)
    assert allowance.used_up() == "sweep.gpu_hours=1"
