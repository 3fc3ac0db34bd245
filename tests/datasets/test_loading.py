import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from insulab.datasets.loading import load_dataset, read_dataset
from insulab.datasets.manifest import differences, fingerprint, to_parquet
from insulab.datasets.photos import read_pixels
from insulab.datasets.sample import Classes
from insulab.datasets.settings import DataSettings
from insulab.datasets.synthetic import write_scenes
from insulab.errors import InputError
from insulab.store.files import open_folder

FOLDERS = {f"{['Good', 'cracked'][i % 2]}/{i}.png": i for i in range(8)}


def drawn(*labels):
    files = {"classes.txt": "\n".join(labels)}
    for i in range(4):
        rows = "".join(f"{n} .5 .5 .4 .4\n" for n in range(len(labels)))
        files |= {f"{i}.png": i, f"{i}.txt": rows}
    return files


@pytest.mark.parametrize(
    ("files", "settings", "classes"),
    [
        (FOLDERS, {}, Classes((), ("cracked",), "Good")),
        (FOLDERS, {"normal": "CRACKED"}, Classes((), ("Good",), "CRACKED")),
        (drawn("flash", "Insulator", "broken"), {}, Classes(("Insulator",), ("broken", "flash"))),
        (drawn("hot spot", "Hot  Spot", "hotspot "), {}, Classes((), ("hot spot",))),
        (drawn("normal", "burnt"), {}, Classes(("normal", "burnt"), ("burnt",))),
        (
            drawn("chain", "Crack", "broken", "flash"),
            {
                "class_map": {"crack": "broken"},
                "strings": ["chain"],
                "defects": ["flash", "broken"],
            },
            Classes(("chain",), ("flash", "broken")),
        ),
    ],
)
def test_class_roles(data_folder, files, settings, classes):
    assert load_dataset(DataSettings(path=data_folder(files), **settings), 0).classes == classes


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"notes.txt": "none yet"}, {}, "holds no photos"),
        ({"images/a.jpg": 0}, {}, "1 photos and no labels"),
        ({f"good/{i}.jpg": i for i in range(5)}, {}, "only one class"),
        (FOLDERS | {"Good/x.png": b""}, {}, "Good/x.png: not a JPEG"),
        (FOLDERS, {"defects": ["craked"]}, "data.defects names craked"),
        (FOLDERS, {"class_map": {"craked": "broken"}}, "data.class_map names craked"),
        (FOLDERS, {"group_pattern": "tower"}, "does not match"),
    ],
)
def test_data_that_would_spoil_a_search_is_refused(data_folder, files, settings, message):
    with pytest.raises(InputError, match=message):
        load_dataset(DataSettings(path=data_folder(files), **settings), 0)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load_dataset(DataSettings(path=str(tmp_path / "nowhere")), 0)


def test_synthetic_scenes_say_what_they_are_and_are_no_copies(data_folder):
    path = data_folder({})
    write_scenes(open_folder(path), 16, 0)
    dataset = read_dataset(DataSettings(path=path))
    assert dataset.synthetic
    assert len({photo.group for photo in dataset.photos}) == 16
    assert {photo.split for photo in dataset.photos} == {None}


def test_the_manifest_names_what_changed(data_folder):
    dataset = load_dataset(DataSettings(path=data_folder(FOLDERS)), 0)
    manifest = to_parquet(dataset)
    assert differences(manifest, dataset) == []
    a, b, c, *rest = dataset.photos
    moved = replace(c, split="val" if c.split == "train" else "train")
    photos = (replace(a, name="new.png"), replace(b, label="other"), moved, *rest)
    changed = replace(dataset, photos=photos, scale=(0.0, 1.0))
    assert fingerprint(changed) != fingerprint(dataset)
    assert differences(manifest, changed) == [
        "photos added: new.png",
        f"photos removed: {a.name}",
        f"photos relabelled: {b.name}",
        f"photos re-split: {c.name}",
        "data.scale was None, and is now [0.0, 1.0]",
    ]


def test_data_on_s3_is_the_same_data_and_is_fetched_once(data_folder, s3_bucket, picture):
    path, remote = data_folder(drawn("insulator", "broken")), open_folder(f"{s3_bucket}/set")
    for file in Path(path).iterdir():
        remote.write(file.name, file.read_bytes())
    dataset = load_dataset(DataSettings(path=str(remote)), 0)
    assert fingerprint(dataset) == fingerprint(load_dataset(DataSettings(path=path), 0))
    remote.delete("0.png")
    bare, photo = pickle.loads(pickle.dumps((dataset.only([]), dataset.photos[0])))
    np.testing.assert_array_equal(read_pixels(bare, photo), picture(0))
