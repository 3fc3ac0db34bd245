"""The record's tables. Every file of a table has exactly these columns."""

from dataclasses import dataclass

import pyarrow as pa

from insulab.errors import InputError

FORMAT_VERSION = 1
STAGES = ("sweep", "verdict", "evolve", "train")  # in the order in which they run

_NUMBERS = pa.map_(pa.string(), pa.float64())
_TIME = pa.timestamp("ms", tz="UTC")


def require_readable(source: object, version: int) -> None:
    """Refuse what a later insulab wrote, before anything else in it is misread."""
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format {version}, and this insulab reads up to format "
            f"{FORMAT_VERSION}. Upgrade insulab."
        )


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    identity: tuple[str, ...]  # rows that agree in these columns are one row


def _table(name: str, identity: tuple[str, ...], **columns: pa.DataType) -> Table:
    metadata = {"insulab_format": str(FORMAT_VERSION)}
    return Table(name, pa.schema(columns, metadata=metadata), identity)


EVALUATIONS = _table(
    "evaluations",
    identity=("stage_key", "key", "attempt"),
    stage=pa.string(),  # sweep, verdict, evolve, evolve-final, train, compare
    stage_key=pa.string(),  # a hash of the stage's settings, the data and the winner before it
    key=pa.string(),  # a hash of what was evaluated
    attempt=pa.int64(),  # above 0 when it is tried again, after a failure
    number=pa.int64(),  # the order within the stage, from 0
    role=pa.string(),  # search, or the control that it is: default, random
    status=pa.string(),  # complete, pruned, failed
    metric=pa.string(),  # what `value` measures, always on validation
    goal=pa.string(),  # max, min
    value=pa.float64(),
    metrics=_NUMBERS,
    generation=pa.int64(),
    parents=pa.list_(pa.string()),  # their keys
    parameters=pa.string(),  # a JSON object of dotted study keys
    steps=pa.int64(),
    started=_TIME,
    seconds=pa.float64(),
    gpus=pa.float64(),  # that its worker held
    worker=pa.string(),
    error=pa.string(),
)

EPOCHS = _table(
    "epochs",
    identity=("stage_key", "key", "epoch"),
    stage=pa.string(),
    stage_key=pa.string(),
    key=pa.string(),  # of the evaluation that the epoch belongs to
    epoch=pa.int64(),  # from 1
    steps=pa.int64(),  # so far
    loss=pa.float64(),  # on the training split
    value=pa.float64(),
    metrics=_NUMBERS,
    seconds=pa.float64(),
)

PREDICTIONS = _table(
    "predictions",
    identity=("stage_key", "key", "split", "photo", "item"),
    stage_key=pa.string(),  # of the `train` stage whose bundle made them
    key=pa.string(),  # of its evaluation: training on for more epochs makes another
    split=pa.string(),
    photo=pa.string(),
    item=pa.int64(),  # which string of the photo
    box=pa.list_(pa.float64()),  # cx, cy, w, h, angle
    label=pa.string(),
    predicted=pa.string(),
    scores=_NUMBERS,  # a probability for each class
)

TABLES = {table.name: table for table in (EVALUATIONS, EPOCHS, PREDICTIONS)}
