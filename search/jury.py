"""The photos that a sweep never sees, so that the verdict can judge its finalists on them."""

from dataclasses import dataclass, replace

from insulab.datasets.groups import by_group
from insulab.datasets.sample import Dataset
from insulab.datasets.splits import deal_groups
from insulab.errors import InputError
from insulab.models.catalog import make_task
from insulab.models.settings import Recipe
from insulab.search.settings import VerdictSettings

_FEWEST_GROUPS = 5
_BLOCKS = 10  # of the jackknife, which scores once without each


@dataclass(frozen=True)
class Jury:
    searched: Dataset  # for the sweep: the training split without the jury, and validation
    judged: Dataset | None = None  # the same training photos, with the jury to validate on
    blocks: dict[str, int] | None = None  # of each of the jury's groups
    excuse: str | None = None  # why there is no jury


def set_aside(dataset: Dataset, recipe: Recipe, settings: VerdictSettings) -> Jury:
    """Take the jury from the training split. Where that cannot be, the sweep keeps all of it."""
    dataset = dataset.only(["train", "val"])
    if not settings.seeds:
        return Jury(dataset)
    train, val = dataset.only(["train"]).photos, dataset.only(["val"]).photos
    dealt = deal_groups(train, dataset.classes, [settings.one_in - 1, 1], recipe.seed)
    kept = [photo for photo in train if not dealt[photo.group or photo.name]]
    aside = [replace(photo, split="val") for photo in train if dealt[photo.group or photo.name]]
    if (groups := len(by_group(aside))) < _FEWEST_GROUPS:
        return Jury(
            dataset,
            excuse=f"the training split has {len(dealt):,} groups of photos, too few to hold out "
            f"{_FEWEST_GROUPS} as one in {settings.one_in}",
        )
    searched, judged = (replace(dataset, photos=(*kept, *held)) for held in (val, aside))
    try:
        for part in (searched, judged):
            make_task(recipe.model, part)
    except InputError:
        excuse = "the training split has too few examples of some class to hold any out"
        return Jury(dataset, excuse=excuse)
    blocks = deal_groups(aside, dataset.classes, [1] * min(groups, _BLOCKS), recipe.seed)
    return Jury(searched, judged, blocks)
