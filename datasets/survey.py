"""One pass over a data set: read the labels, decode the photos, and collect every problem."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from insulab.datasets import limits
from insulab.datasets.classes import spellings
from insulab.datasets.formats import names
from insulab.datasets.formats.draft import Draft
from insulab.datasets.formats.listing import Listing
from insulab.datasets.formats.recognise import READERS, recognise
from insulab.datasets.formats.split_lists import listed_splits
from insulab.datasets.groups import with_groups
from insulab.datasets.placing import LabelFrame, frame_of, place
from insulab.datasets.probing import Probe, probe_all
from insulab.datasets.problems import Problems
from insulab.datasets.sample import SPLITS, Photo, Region
from insulab.datasets.settings import DataSettings, FormatName
from insulab.errors import InputError
from insulab.store.files import Folder, open_folder


@dataclass(frozen=True)
class Survey:
    root: str
    format: FormatName
    photos: tuple[Photo, ...]  # labelled and sound, with their groups and their given splits
    unlabelled: tuple[Photo, ...]
    labels: frozenset[str]  # as the files spell them
    problems: Problems
    synthetic: bool


def survey(settings: DataSettings) -> Survey:
    listing = Listing(_open(settings.path))
    problems = listing.problems
    format_name, files = recognise(listing, settings.format)
    drafts = _once_each(_joined(_drafts(listing, format_name, files)), problems)
    listed = listed_splits(listing) if drafts and listing.photos else {}
    for draft in drafts:
        draft.split = listed.get(draft.name, draft.split)
    bare = _unlabelled(listing, others_expected=settings.format is not None)
    if not drafts and not listing.photos and not any(problem.fatal for problem in problems):
        raise InputError(
            f"{listing.folder} holds no photos (JPEG, PNG, TIFF, WebP or BMP). "
            "Give the folder that holds both the photos and their labels."
        )

    probes = _probe(listing, [*drafts, *bare], set(bare))
    labels = [shape.label for draft in drafts for shape in draft.shapes]
    labels += [draft.label for draft in drafts if draft.label is not None]
    spelt = spellings(labels, settings)
    sound = [draft for draft in drafts if draft in probes]
    usual_frame = settings.label_frame or _usual_frame(sound, probes, problems)
    photos = []
    for draft in sound:
        draft.label = None if draft.label is None else spelt[draft.label]
        draft.shapes = [replace(shape, label=spelt[shape.label]) for shape in draft.shapes]
        frame = frame_of(draft, probes[draft]) or usual_frame
        photos.append(_photo(draft, probes[draft], place(draft, probes[draft], frame, problems)))
    return Survey(
        root=str(listing.folder),
        format=format_name,
        photos=with_groups(photos, settings, problems),
        unlabelled=tuple(_photo(draft, probes[draft], ()) for draft in bare if draft in probes),
        labels=frozenset(spelt),
        problems=problems,
        synthetic=listing.synthetic,
    )


def _open(path: str | None) -> Folder:
    if not path:
        raise InputError("There is no data. Set data.path to the folder of photos and labels.")
    folder = open_folder(path)
    if folder.local is None:
        return folder
    if folder.local.is_file():
        raise InputError(f"{path} is a file. Give the folder that holds the photos and labels.")
    if not folder.local.is_dir():
        raise InputError(f"The data folder {path} does not exist. Check the path.")
    return open_folder(str(folder.local.resolve()))  # workers have other working directories


def _drafts(listing: Listing, format_name: FormatName, files: list[str]) -> Iterator[Draft]:
    """The reader's drafts, and a negative for each JSON or XML file that is empty."""
    empty: set[str] = set()
    if format_name in ("labelme", "voc", "supervisely"):
        empty = {f for f in files if not listing.entries[f].size and listing.has_photo(f)}
    yield from READERS[format_name].read(listing, [file for file in files if file not in empty])
    for file in sorted(empty):
        with listing.problems.catch(file):
            yield listing.draft(listing.photo_of(file), file)
            listing.problems.warn(file, "empty, so its photo is a negative. Was it saved in full?")


def _joined(drafts: Iterable[Draft]) -> Iterator[Draft]:
    """One draft for a photo that has a label file in each class's folder, as CPLID's have."""
    firsts: dict[object, Draft] = {}
    folders: set[tuple[str, str]] = set()
    for draft in drafts:
        folder = names.parent(draft.file)
        of_one_class = {names.fold(shape.label) for shape in draft.shapes} == {folder}
        if not of_one_class or (draft.name, folder) in folders:
            yield draft
            continue
        folders.add((draft.name, folder))
        first = firsts.setdefault((draft.name, draft.size), draft)
        if first is not draft:
            first.shapes += draft.shapes
    yield from firsts.values()


def _unlabelled(listing: Listing, others_expected: bool) -> list[Draft]:
    """The photos that no label file speaks of, each of them reported."""
    problems = listing.problems
    # A photo whose label file is broken is not unlabelled as well.
    troubled = {names.stem(problem.file) for problem in problems if problem.fatal}
    texts = [] if others_expected else listing.ending(".json", ".xml", ".txt")
    beside = {(names.place(f), names.stem(f)): f for f in texts if listing.entries[f].size}
    bare = []
    for photo in listing.photos:
        if photo in listing.claimed or names.stem(photo) in troubled:
            continue
        bare.append(listing.draft(photo, photo))
        if file := beside.get((names.place(photo), names.stem(photo))):
            with problems.catch(file):
                listing.read(file).decode()  # names the cause, if it is the size or the encoding
                problems.error(file, "not in a known label format. Correct it, or move it away.")
        else:
            problems.warn(photo, "unlabelled, so left out. An empty label file marks a negative.")
    return bare


def _once_each(drafts: Iterable[Draft], problems: Problems) -> list[Draft]:
    """One draft for each photo, in the order of their names."""

    def content(draft: Draft) -> object:
        shapes = [(s.label, s.upright, s.rotated, s.outline, s.crowd) for s in draft.shapes]
        return draft.label, sorted(map(repr, shapes))

    kept: dict[str, Draft] = {}
    for draft in sorted(drafts, key=lambda draft: (draft.name, (*SPLITS, None).index(draft.split))):
        first = kept.setdefault(draft.name, draft)
        if first is draft:
            continue
        both = f"in {first.file} and {draft.file}"
        if content(first) == content(draft):
            problems.warn(draft.name, "listed twice, and used once, in the earlier split.", both)
        else:
            problems.error(draft.name, "labelled twice, differently. Keep one.", both)
    return list(kept.values())


def _probe(listing: Listing, drafts: list[Draft], unused: set[Draft]) -> dict[Draft, Probe]:
    """The probes of the photos that decode. Damage to an unused photo spoils nothing."""
    too_large = f"larger than {limits.PHOTO_BYTES >> 20:,} MiB. Cut it into smaller photos."
    refused = {name for name in listing.photos if listing.entries[name].size > limits.PHOTO_BYTES}
    outcomes = probe_all(listing.folder, (d.source for d in drafts if d.source.file not in refused))
    probes = {}
    for draft in drafts:
        outcome = outcomes.get(draft.source, too_large)
        if isinstance(outcome, Probe):
            probes[draft] = outcome
        else:
            report = listing.problems.warn if draft in unused else listing.problems.error
            report(draft.name, outcome)
    return probes


def _usual_frame(drafts: list[Draft], probes: dict[Draft, Probe], problems: Problems) -> LabelFrame:
    """The frame for photos whose stated size cannot tell: that of the photos whose size can."""
    frames = {draft: frame_of(draft, probes[draft]) for draft in drafts}
    told = set(filter(None, frames.values()))
    if len(told) == 1:
        return told.pop()
    for draft, frame in frames.items():
        if frame is None and draft.shapes and probes[draft].orientation != 1:
            problems.warn(
                draft.name,
                "turned by its EXIF tag; its labels are taken as drawn on the turned photo. "
                "Look at the contact sheet, and set data.label_frame to shown or stored.",
            )
    return "shown"


def _photo(draft: Draft, probe: Probe, regions: tuple[Region, ...]) -> Photo:
    return Photo(
        name=draft.name,
        width=probe.width,
        height=probe.height,
        digest=probe.digest,
        regions=regions,
        label=draft.label,
        split=draft.split,
        group=draft.group,
        signature=probe.signature,
        readings=probe.readings,
        source=draft.source,
    )
