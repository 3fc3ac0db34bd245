"""The record's tables as DataFrames, with a column for each parameter, metric and class score."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def to_frame(rows: pa.Table) -> pd.DataFrame:
    """Parameters keep their study keys (`model.k`); a map's entries become `metrics.accuracy`."""
    columns: dict[str, pa.Array | pd.Series] = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_map(column.type):
            keys = pc.unique(column.combine_chunks().keys).to_pylist()
            for key in keys:
                columns[f"{name}.{key}"] = pc.map_lookup(column, key, "first").to_pandas()
        elif name == "parameters":
            objects = ",".join(pc.fill_null(column, "{}").to_pylist())
            columns.update(pd.DataFrame(json.loads(f"[{objects}]")).items())
        else:
            columns[name] = column.to_pandas()
    return pd.DataFrame(columns)


def complete(evaluations: pd.DataFrame) -> pd.DataFrame:
    """The evaluations that ran to their end: only their values compare."""
    return evaluations[(evaluations["status"] == "complete") & evaluations["value"].notna()]


def ranked(evaluations: pd.DataFrame) -> pd.DataFrame:
    """One stage's complete evaluations, best first; of equals, the earliest."""
    lowest_first = not (evaluations["goal"] == "max").any()
    return complete(evaluations).sort_values(["value", "number"], ascending=[lowest_first, True])
