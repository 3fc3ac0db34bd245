"""Each kind of label and of network, through the one loop."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from insulab.datasets.clipping import WHOLE, Span
from insulab.datasets.loading import load_dataset
from insulab.datasets.patches import Strip, cached_strip
from insulab.datasets.settings import DataSettings
from insulab.datasets.strings import Defect, String, cut_strings
from insulab.models.catalog import make_task
from insulab.models.classifier.examples import Example, collate, make_bag, rebalanced
from insulab.models.loop import Trainer, initial_model

STRIP = Strip(np.zeros((30, 90, 3), np.uint8), 80, 20)
DEFECTS = ("broken", "dirty")


def bag(label, defects, *spans):
    return make_bag(Example(String(None, 0, None, label, defects), spans), STRIP, DEFECTS, 32, None)


def test_a_patch_takes_the_defects_in_it_and_says_nothing_of_a_sliver():
    outline = np.float32([[-0.1, -0.2], [0.1, -0.2], [0.1, 0.2], [-0.1, 0.2]])
    defects = (Defect("dirty", Span(0.4, 0.6), outline),)
    whole, sliver, clear = (bag("dirty", defects, Span(0, end)) for end in (0.7, 0.45, 0.3))
    assert (whole.targets, whole.known) == ([0, 1], [1, 1])
    assert sliver.known == [1, 0]
    assert (clear.targets, clear.known) == ([0, 0], [1, 1])
    assert whole.masks.max(axis=(1, 2)).tolist() == [0, 1]


def test_a_strings_class_rules_out_only_the_graver_defects():
    found = [bag(label, None, WHOLE)[1:3] for label in ("broken", "dirty", "normal")]
    assert found == [([1, 0], [1, 0]), ([0, 1], [1, 1]), ([0, 0], [1, 1])]


def test_only_rare_classes_are_repeated():
    counts = {"normal": 880, "dirty": 110, "broken": 10}
    strings = [String(None, 0, None, label, None) for label in Counter(counts).elements()]
    examples = rebalanced([Example(string, [WHOLE]) for string in strings], DEFECTS, 0.1)
    assert Counter(example.string.label for example in examples) == counts | {"broken": 30}


def test_a_short_bag_is_filled_with_its_own_patches():
    patches, members, *_ = collate([bag("dirty", None, WHOLE), bag("dirty", None, WHOLE, WHOLE)], 3)
    assert (len(patches), members.tolist()) == (3, [[0, 0, 0], [1, 2, 1]])


def test_it_learns_from_class_folders_where_one_patch_of_a_string_is_marked(
    tiny_recipe, tiny_data, tmp_path
):
    strings = [s for photo in tiny_data.photos for s in cut_strings(photo, tiny_data.classes)]
    for number, string in enumerate(strings):
        pixels = cached_strip(tiny_data, string, 32).pixels.copy()
        if label := number % 2:
            place = (10 + number * 7 % (pixels.shape[1] - 20), pixels.shape[0] // 2)
            cv2.circle(pixels, place, 8, (255, 0, 255), -1)
        (tmp_path / ("good", "marked")[label]).mkdir(exist_ok=True)
        cv2.imwrite(tmp_path / ("good", "marked")[label] / f"{number}.png", pixels)
    data = load_dataset(DataSettings(path=str(tmp_path), val_share=0.3), 0)
    recipe = tiny_recipe.varied({"train.epochs": 8, "train.batch_size": 8})
    task = make_task(recipe.model, data)
    trainer = Trainer(task, initial_model(task, 0), recipe.train, 0)
    epochs = [trainer.run_epoch() for _ in range(8)]
    assert task.classes == ["good", "marked"]
    assert epochs[-1].value > 0.9


@pytest.mark.parametrize(
    "model",
    [
        {"kind": "plain", "clipping": False},
        {"kind": "csra"},
        {"kind": "plain", "block_attention": "cbam"},
        {"kind": "csra", "backbone": "test_efficientnet"},
        {"kind": "plain", "backbone": "torchvision/squeezenet1_1"},
        {"kind": "plain", "backbone": "torchvision/shufflenet_v2_x0_5"},
    ],
    ids=str,
)
def test_a_baseline_trains_and_splits_into_features_and_a_head(tiny_recipe, tiny_data, model):
    recipe = tiny_recipe.varied({f"model.{k}": v for k, v in {**model, "freeze": 0}.items()})
    task = make_task(recipe.model, replace(tiny_data, photos=tiny_data.photos[:40]))
    network, batch = initial_model(task, 0), task.batch("train", range(5), None)
    task.loss(network, batch, "joint").backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    with torch.no_grad():
        whole = task.loss(network.eval(), batch, "joint")
        head = network.get_submodule(task.head)
        torch.testing.assert_close(task.head_loss(head, task.features(network, batch)), whole)
    assert "balanced_accuracy_low" in task.cross_score(
        task.predict(network.requires_grad_(False), "val", slice(None))
    )
