"""The final model's worst mistakes on validation, from the pictures that training left."""

from dataclasses import dataclass
from typing import Any

from insulab.analysis.pages import render
from insulab.analysis.run import Run


@dataclass(frozen=True, repr=False)
class Gallery:
    groups: dict[str, list[dict[str, Any]]]  # by the kind of mistake; each entry has its `jpeg`
    synthetic: bool

    def _repr_html_(self) -> str:
        return render("gallery.html", gallery=self)


def gallery(run: Run) -> Gallery | None:
    # While training runs again, the pictures are still those of the model before.
    index = run.read_json("gallery/index.json") if "train" in run.winner else None
    if not index:
        return None
    normal = run.data["negative"]
    groups: dict[str, list[dict[str, Any]]] = {}
    for entry in index:
        kinds = {entry["predicted"]: "Missed defects", entry["label"]: "False alarms"}
        if jpeg := (run.folder / "gallery").read_or_none(entry["file"].removeprefix("gallery/")):
            kind = kinds.get(normal, "Defects taken for another")
            groups.setdefault(kind, []).append(entry | {"jpeg": jpeg})
    return Gallery(dict(sorted(groups.items(), reverse=True)), run.synthetic)
