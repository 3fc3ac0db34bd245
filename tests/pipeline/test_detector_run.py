"""The detector through every stage, on a private Ray, with synthetic infrared photos."""

import pytest
import yaml

import insulab
from insulab.cluster.private import private_ray
from insulab.datasets.synthetic import write_scenes
from insulab.store.files import open_folder

MODEL = {"backbone": "test_resnet", "weights": "random", "size": 64, "detail": 0, "channels": 16}
TINY = {
    "data": {"path": "photos"},
    "model": {"kind": "arg", "proposals": 8, "freeze": 0, **MODEL},
    "sweep": {"trials": 2, "epochs": 1},
    "evolve": {"generations": 0},
    "train": {"epochs": 2, "batch_size": 4},
    "compare": {"seeds": 1, "variants": {"rotated": {}, "upright": {"model.rotation": False}}},
    "resources": {"cpus": 1, "workers": 1},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    write_scenes(open_folder(folder / "photos"), 20, 0, infrared=True)
    (folder / "tiny.yaml").write_text(yaml.safe_dump(TINY | {"storage": str(folder / "runs")}))
    with private_ray():
        yield folder / "tiny.yaml"


def test_a_run_leaves_a_report_and_a_bundle_that_gives_the_same_scores(study):
    run = insulab.run(study, [])
    assert set(run.evaluations["stage"]) == {"sweep", "train"}
    assert run.evaluations["error"].isna().all()
    assert "AP50" in (run.folder.local / "report.html").read_text()

    scores = insulab.load_model(str(run.folder)).evaluate(study.parent / "photos")
    assert scores["tp"] + scores["fn"] == sum(run.data["items"]["test"].values())
    for name in ("count", "ap50", "rotated_ap50", "mask_ap50", "tp", "fn"):
        assert scores[name] == pytest.approx(run.test[name], abs=0.01)


def test_compare_gives_each_detector_a_row(study):
    run = insulab.run(study, ["name=compared", "train.epochs=1"], stages=["compare"])
    table = run.comparison
    assert list(table.index) == ["rotated", "upright"]
    assert table[["ap50", "rotated_ap50", "mask_ap50"]].stack().between(0, 1).sum() == 6
    assert "upright" in (run.folder.local / "report.html").read_text()
