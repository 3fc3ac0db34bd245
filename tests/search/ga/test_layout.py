from dataclasses import replace

import numpy as np
import pytest
import torch

from insulab.errors import InputError
from insulab.models.loop import initial_model
from insulab.search.ga.layout import Layout
from insulab.search.ga.settings import EvolveSettings

RATE = {"train.lr": {"low": 1e-4, "high": 0.1, "log": True}}


@pytest.mark.parametrize(
    ("subject", "settings", "path"),
    [
        ("classifier", {}, "heads"),
        ("classifier", {"settings": RATE}, "whole"),
        ("detector", {}, "overlap"),
        ("detector", {"steps": 2}, "whole"),
        ("detector", {"layers": ["rpn.shared"], "anchors": False}, "whole"),
    ],
)
def test_the_genes_choose_the_fastest_path(request, subject, settings, path):
    assert Layout(request.getfixturevalue(subject), EvolveSettings(**settings)).path == path


def test_the_first_generation_holds_the_default_start_and_k_means(detector):
    layout = Layout(detector, EvolveSettings(layers=[{"name": "rpn.shared", "bits": 16}]))
    default, fitted = (layout.genome.genes(chromosome).state for chromosome in layout.starts)
    own = initial_model(layout.task, 0).state_dict()
    assert list(layout.starts.values()) == ["default", "kmeans"]
    for name in ("rpn.shared.0.weight", "rpn.shared.0.bias"):
        assert torch.allclose(default[name], own[name], atol=1e-5)
    coverage = [layout.task.coverage(s["rpn.anchors"]) for s in (own, default, fitted)]
    assert coverage[0] == pytest.approx(coverage[1], abs=0.01)
    assert coverage[2] > coverage[0] + 0.1


def test_a_layer_that_no_seed_changes_gets_offsets(detector):
    layout = Layout(detector, EvolveSettings(layers=["stages.0.hidden.0"], anchors=False))
    newcomer = layout.genome.genes(layout.newcomer(np.random.default_rng(0))).state
    scales = newcomer["stages.0.hidden.0.weight"]  # a layer norm's, which start at 1
    assert 0 < (scales - 1).abs().max() <= 0.026


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": ["haeds"]}, "Did you mean 'heads'"),
        ({"layers": []}, "nothing to evolve"),
        ({"settings": RATE, "steps": 0}, "needs gradient steps"),
        ({"settings": {"model.k": {"low": 1, "high": 3}}}, "changes the examples"),
    ],
)
def test_what_cannot_evolve_is_refused(classifier, settings, message):
    with pytest.raises(InputError, match=message):
        Layout(classifier, EvolveSettings(**settings))


def test_a_whole_backbone_is_refused_with_its_size(classifier):
    large = replace(classifier, recipe=classifier.recipe.varied({"model.backbone": "resnet18"}))
    with pytest.raises(InputError, match=r"chromosomes of \d{3},\d{3},\d{3} bits"):
        Layout(large, EvolveSettings(layers=[""], bits=16))
