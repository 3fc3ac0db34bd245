import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from insulab.analysis import plots
from insulab.analysis.run import open_run, open_runs


@pytest.fixture
def run(invented):
    return open_run(invented())


def line(axes, label):
    (found,) = (line for line in axes.lines if line.get_label() == label)
    return found


@pytest.mark.parametrize("name", plots.__all__)
def test_every_plot_labels_its_axes_and_says_synthetic(invented, name):
    run = open_run(invented(stages=["sweep", "verdict", "evolve", "train", "compare"], extras=True))
    plot = getattr(plots, name)(open_runs(run.folder) if name == "scores_by_run" else run)
    assert plot.axes[0].get_xlabel()
    assert plot.axes[0].get_ylabel()
    assert b"synthetic" in plot.svg()


def test_best_so_far_follows_only_complete_trials(run):
    run.evaluations.loc[run.evaluations["status"] == "pruned", "value"] = 1.0
    by_count, by_cost = plots.best_so_far(run).axes
    assert line(by_count, "search").get_ydata()[-1] == run.winner["sweep"]["value"]
    assert len(line(by_count, "pruned early").get_xdata()) == 8
    cost = run.rows("sweep")["seconds"].sum()
    assert line(by_cost, "search").get_xdata()[-1] == pytest.approx(cost)


def test_the_random_control_has_its_own_count_and_its_own_best(run):
    control = line(plots.best_so_far(run, "evolve").axes[0], "random search")
    values = run.rows("evolve").query("role == 'random'")["value"]
    assert control.get_xydata()[-1].tolist() == [len(values), values.min()]


def test_importances_find_the_setting_that_matters(invented):
    (axes,) = plots.importances(open_run(invented(stages=["sweep"], trials=90))).axes
    assert axes.get_yticklabels()[0].get_text() == "model.k"


def test_ancestry_holds_the_winners_forebears_only(run):
    rows = run.rows("evolve").set_index("key")

    def family(key):
        return {key}.union(*map(family, rows.loc[key, "parents"]))

    drawn = line(plots.ancestry(run).axes[0], "ancestors").get_ydata()
    assert sorted(drawn) == sorted(rows.loc[list(family(run.winner["evolve"]["key"])), "value"])


def test_average_precision_agrees_with_scikit_learn_despite_ties(run):
    run.predictions["scores.breakage"] = run.predictions["scores.breakage"].round(1)
    rows = run.predictions.query("split == 'val'")
    expected = average_precision_score(rows["label"] == "breakage", rows["scores.breakage"])
    label = plots.precision_recall(run).legends[0].get_texts()[0].get_text()
    assert label == f"breakage: AP {expected:.2f}"


def test_the_timeline_joins_batches_and_cuts_out_pauses(run):
    (axes,) = plots.timeline(run).axes
    bars = axes.collections[1].get_paths()
    assert [np.ptp(bar.vertices[:, 0]) for bar in bars] == pytest.approx([1.5] * 24)
    assert axes.dataLim.x1 < 120  # the stages began an hour apart


def test_choices_and_whole_numbers_can_be_swept(run):
    run.study["train"] = {"batch_size": 16}
    run.study["sweep"]["space"] |= {
        "train.optimizer": {"low": None, "high": None, "log": False, "choices": ["adamw", "sgd"]},
        "train.batch_size": {"low": 8.0, "high": 64.0, "log": True, "choices": None},
    }
    numbers = run.rows("sweep")["number"]
    run.evaluations["train.optimizer"] = numbers.map(lambda n: ["adamw", "sgd"][n % 2])
    run.evaluations["train.batch_size"] = numbers + 4
    assert b">sgd<" in plots.score_by_setting(run).svg()
    assert len(plots.importances(run).axes[0].patches) == 5
    assert repr(run.to_optuna().trials[0].params["train.batch_size"]) == "4"
