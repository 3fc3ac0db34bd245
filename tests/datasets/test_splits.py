from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insulab.datasets.geometry import upright_box
from insulab.datasets.groups import leaks
from insulab.datasets.sample import SPLITS, Classes, Photo, Region
from insulab.datasets.settings import DataSettings
from insulab.datasets.splits import split
from insulab.errors import InputError

CLASSES = Classes((), ("broken",))


def photos_of(rows):
    return [
        Photo(str(i), 9, 9, str(i), label=label, group=str(group), split=given_split)
        for i, (label, group, given_split) in enumerate(rows)
    ]


def splits_of(photos, seed=0, classes=CLASSES):
    return split(photos, classes, DataSettings(), seed)


rows = st.tuples(
    st.sampled_from(["normal", "broken"]), st.integers(0, 12), st.sampled_from([None, *SPLITS])
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(rows, min_size=3, max_size=30).filter(lambda r: len({g for _, g, _ in r}) > 2))
def test_whatever_is_given_three_splits_come_out_and_none_leaks(rows):
    photos, _ = splits_of(photos_of(rows))
    assert len(photos) == len(rows)
    assert {photo.split for photo in photos} == set(SPLITS)
    assert not leaks(photos)


def test_every_class_gets_its_shares_and_the_seed_decides():
    labels = ["normal"] * 200 + ["broken"] * 20 + ["rare"] * 3
    photos = photos_of((label, i, None) for i, label in enumerate(labels))
    counts = Counter((photo.label, photo.split) for photo in splits_of(photos)[0])
    assert [counts["normal", name] for name in SPLITS] == [140, 30, 30]
    assert [counts["broken", name] for name in SPLITS] == [14, 3, 3]
    assert [counts["rare", name] for name in SPLITS] == [1, 1, 1]
    once, again, other = ([p.split for p in splits_of(photos, seed)[0]] for seed in (1, 1, 2))
    assert once == again != other


def test_the_few_normal_strings_reach_every_split():
    def region(label, *bounds):
        return Region(label, bounds, upright_box(bounds))

    broken = (region("insulator", 0, 0, 50, 10), region("broken", 5, 0, 9, 9))
    both = (*broken, region("insulator", 0, 50, 50, 60))
    photos = [Photo(str(i), 99, 99, str(i), both if i < 3 else broken) for i in range(60)]
    for seed in range(5):
        dealt, _ = splits_of(photos, seed, Classes(("insulator",), ("broken",)))
        assert {photo.split for photo in dealt[:3]} == set(SPLITS)


def test_a_missing_split_comes_out_of_train_alone():
    photos, notes = splits_of(photos_of(("x", i, "test" if i < 5 else "train") for i in range(45)))
    assert [photo.split == "test" for photo in photos] == [True] * 5 + [False] * 40
    assert sum(photo.split == "val" for photo in photos) == 6
    assert "no val split" in notes[0]


def test_only_leaking_groups_move_and_a_note_says_so():
    sound = [("x", i, SPLITS[i % 3]) for i in range(9)]
    assert splits_of(photos_of(sound))[1] == []
    photos, notes = splits_of(photos_of([*sound, ("x", "twin", "train"), ("x", "twin", "test")]))
    assert [photo.split for photo in photos[:9]] == [row[2] for row in sound]
    assert photos[9].split == photos[10].split
    assert "The given splits leak" in notes[0]


def test_two_groups_are_too_few():
    with pytest.raises(InputError, match="10 labelled photos in 2 groups"):
        splits_of(photos_of(("x", i % 2, None) for i in range(10)))
