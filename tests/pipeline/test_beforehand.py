"""What the driver settles without Ray: the crews, the checks, and which stages have work left."""

import pytest

import insulab
from insulab.cluster.capacity import Crew, Nodes
from insulab.pipeline.crews import crew_for
from insulab.pipeline.ledger import Ledger
from insulab.study import load_study


def test_a_few_trainings_share_out_all_the_cores(tiny_study):
    study = load_study(tiny_study, ["sweep.trials=4", "verdict.seeds=4"])
    crews = [crew_for(study, name, Nodes.like({"CPU": 16})) for name in ("sweep", "verdict")]
    assert crews == [Crew(4, 4, 0), Crew(8, 2, 0)]


def test_a_plans_crews_may_need_more_nodes_like_this_one(tiny_study):
    study = load_study(tiny_study, ["resources.workers=12", "train.workers=8"])
    nodes = Nodes.like({"CPU": 8, "GPU": 2})
    assert crew_for(study, "evolve", nodes) == Crew(12, 4, 1)
    assert crew_for(study, "train", nodes) == Crew(8, 4, 1)


def test_a_verdict_needs_a_sweep(tiny_study, tmp_path):
    with pytest.raises(insulab.InputError, match="no finished sweep to judge"):
        insulab.run(tiny_study, [f"storage={tmp_path}"], stages=["verdict"])
    assert not list(tmp_path.iterdir())


def test_genes_that_a_later_stage_would_refuse_are_refused_before_the_sweep(tiny_study, tmp_path):
    with pytest.raises(insulab.InputError, match="no weights under 'haeds'"):
        insulab.run(tiny_study, [f"storage={tmp_path}", "evolve.layers=[haeds]"], stages=["sweep"])


@pytest.mark.parametrize("try_again", [False, True])
def test_a_verdict_that_the_machine_spoilt_is_still_due(tiny_study, tmp_path, try_again):
    study = load_study(tiny_study, [f"storage={tmp_path}", "verdict.seeds=2"])
    ledger, winner = Ledger(study, study.folder, "settings"), {"key": "a", "parameters": {}}
    for stage, more in (("sweep", {}), ("verdict", {"try_again": try_again})):
        with ledger.sitting(stage, 1) as entry:
            entry.update(winner=winner, **more)
    assert Ledger(study, study.folder, "settings").is_done("verdict") != try_again
