"""Parquet files with a photo's bytes and its class in each row, as Hugging Face keeps them."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from insulab.datasets.formats import names
from insulab.datasets.formats.draft import Draft
from insulab.datasets.formats.listing import Listing
from insulab.datasets.sources import open_parquet, picture_column

_LABEL_COLUMNS = ("label", "labels", "class", "category", "fine_label")


def label_files(listing: Listing) -> list[str]:
    files = listing.ending(".parquet")
    # Beside photo files, a table without pictures is only a list of facts about them.
    return [file for file in files if not listing.photos or _may_hold_pictures(listing, file)]


def read(listing: Listing, files: list[str]) -> Iterator[Draft]:
    for file in files:
        with listing.problems.catch(file):
            try:
                yield from _drafts(listing, file)
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"not valid Parquet ({error}). Copy it again.") from None


def _may_hold_pictures(listing: Listing, file: str) -> bool:
    try:
        picture_column(open_parquet(listing.folder, listing.source(file)).schema_arrow)
    except (pa.ArrowException, OSError):
        return True  # reading it will report the damage
    except ValueError:
        return False
    return True


def _drafts(listing: Listing, file: str) -> Iterator[Draft]:
    source = listing.source(file)
    table = open_parquet(listing.folder, source)
    schema = table.schema_arrow
    picture_column(schema)
    column = next((name for name in _LABEL_COLUMNS if name in schema.names), None)
    if column is None or pa.types.is_nested(schema.field(column).type):
        raise ValueError("needs a column `label` with one class for each photo. Add it.")
    classes = _class_names(schema, column)
    wanted = [column, *{"split", "group"} & set(schema.names)]
    file_split = names.split_of_file(file)
    number = 0
    for row_group in range(table.num_row_groups):
        for row, values in enumerate(table.read_row_group(row_group, wanted).to_pylist()):
            name, label, group = f"{file}#{number}", values[column], values.get("group")
            number += 1
            if label in (None, "", -1) or label != label:  # pandas writes a missing number as NaN
                listing.problems.warn(name, "unlabelled, so left out.")
                continue
            split = names.split_named(str(values.get("split")))
            if values.get("split") and not split:
                listing.problems.error(name, "its split is not train, val or test. Correct it.")
            yield Draft(
                name,
                source._replace(row_group=row_group, row=row),
                file,
                label=classes.get(label, str(label)),
                split=split or file_split,
                group=None if group is None or group != group else str(group),
            )


def _class_names(schema: pa.Schema, column: str) -> dict[Any, str]:
    """The names of numbered classes, which Hugging Face keeps in the file's metadata."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return dict(enumerate(map(str, features[column]["names"])))
    except (KeyError, TypeError):
        return {}
