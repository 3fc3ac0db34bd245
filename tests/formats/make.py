"""Write real runs and bundles in today's format, for later versions to open.

    unshare --uts --map-root-user sh -c 'hostname localhost && python tests/formats/make.py'

The record names each worker's host, hence the `unshare`. An archive is made once and never again:
format-1.tar.xz is from commit 851c1b5.
"""

import json
import os
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import timm
import torch
import yaml
from PIL import Image
from safetensors.torch import save_file

import insulab
from insulab.cluster.private import private_ray
from insulab.datasets.synthetic import write_scenes
from insulab.models.export import export
from insulab.search import individual
from insulab.store.files import open_folder
from insulab.store.tables import FORMAT_VERSION

SHRINK, LIVE_CHANNELS = 3 / 8, 6
LEFT_OUT = ("ray.log", "report.html", "trials/*", "detector/checkpoints/*")  # for their size
BACKBONE = {"backbone": "test_resnet", "weights": "start.safetensors", "freeze": 0}
STUDIES = {
    "classifier": {
        "model": {**BACKBONE, "size": 48},
        "sweep": {"trials": 3, "epochs": 2, "pruning": "none"},
        "verdict": {"seeds": 2, "finalists": 1, "epochs": 1},
        "evolve": {"population": 4, "generations": 2, "steps": 3, "finalists": 1, "longer": 2},
        "train": {"epochs": 6, "batch_size": 16, "lr": 0.01},
    },
    "detector": {
        "model": {
            **BACKBONE,
            "kind": "arg",
            "size": 96,
            "detail": 0,
            "channels": 8,
            "proposals": 8,
        },
        "sweep": {"trials": 0},
        "evolve": {"population": 4, "generations": 2, "finalists": 0},
        "train": {"epochs": 12, "batch_size": 4, "lr": 0.01},
    },
}


def write_small_photos():
    write_scenes(open_folder("photos"), 60, 0)
    labels = json.loads(Path("photos/annotations.json").read_text())
    for about in labels["images"]:
        size = about["width"], about["height"] = [
            round(SHRINK * about[side]) for side in ("width", "height")
        ]
        path = Path("photos", about["file_name"])
        Image.open(path).resize(size).save(path, quality=50)
    for about in labels["annotations"]:
        about["bbox"] = [round(SHRINK * x, 1) for x in about["bbox"]]
        about["segmentation"] = [[round(SHRINK * x, 1) for x in about["segmentation"][0]]]
        about["area"] = round(SHRINK**2 * about["area"])
    Path("photos/annotations.json").write_text(json.dumps(labels))


def write_sparse_backbone():
    """A dead channel gets no gradient, so most weights stay 0 in training, and compress."""
    torch.manual_seed(0)
    weights = timm.create_model("test_resnet", num_classes=0, zero_init_last=False).state_dict()
    for name, tensor in weights.items():
        if name.endswith("weight"):
            tensor[LIVE_CHANNELS:] = 0
            if tensor.ndim == 4:
                tensor[:, LIVE_CHANNELS:] = 0
    save_file(weights, "start.safetensors")


def what_it_gives(name):
    run, model = insulab.open_run(f"runs/{name}"), insulab.load_model(f"runs/{name}", "float32")
    genes = individual(f"runs/{name}").state
    facts = {
        "rows": run.evaluations["stage"].value_counts().to_dict(),
        "epochs": len(run.epochs),
        "predictions": len(run.predictions),
        "genes": {key: tensor.flatten()[:8].tolist() for key, tensor in genes.items()},
    }
    if name == "detector":
        facts["best"] = {
            photo.name: [found[0].region.label, found[0].score, *found[0].region.bounds]
            for photo in sorted(Path("photos/images").iterdir())[:6]
            if (found := model.predict(photo))
        }
    return facts


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    archive = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}.tar.xz")
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        tarfile.open(archive, "x:xz", preset=9) as packed,
    ):
        write_small_photos()
        write_sparse_backbone()
        shared = {"data": {"path": "photos"}, "resources": {"workers": 1, "cpus": 1}}
        with private_ray():
            for name, study in STUDIES.items():
                Path(f"{name}.yaml").write_text(yaml.safe_dump(study | shared))
                print(insulab.run(f"{name}.yaml"))
        for name in STUDIES:
            export(insulab.load_model(f"runs/{name}", "float32"))
            Path(f"{name}.json").write_text(json.dumps(what_it_gives(name)))
        for path in sorted(Path().rglob("*.*")):
            if any(map(path.match, LEFT_OUT)):
                continue
            if path.suffix in (".yaml", ".json", ".log"):
                path.write_text(path.read_text().replace(os.path.realpath(folder), "/elsewhere"))
            packed.add(path, filter=anonymous)


if __name__ == "__main__":
    main()
