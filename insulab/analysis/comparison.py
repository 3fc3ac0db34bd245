"""The table of `insulab compare`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from insulab.analysis.frames import complete

_PREFIX = "metrics."


def by_seed(evaluations: pd.DataFrame, variants: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The metrics of each complete variant and seed, indexed by the variant's name."""
    done = complete(evaluations).set_index("key")
    pairs = [(name, key) for name, keys in variants.items() for key in keys if key in done.index]
    rows = done.loc[[key for _, key in pairs]].filter(like=_PREFIX)
    rows = rows.rename(columns=lambda column: column.removeprefix(_PREFIX))
    return rows.set_axis(pd.Index([name for name, _ in pairs], name="variant")).dropna(
        axis=1, how="all"
    )


def table(seeds: pd.DataFrame) -> pd.DataFrame:
    """A row for each variant: means over its seeds, their number, and their spread."""
    variants = seeds.groupby("variant", sort=False)
    result = variants.mean().assign(seeds=variants.size())
    if len(result):
        result["balanced_accuracy_sd"] = variants["balanced_accuracy"].std()
    return result


def in_words(result: pd.DataFrame) -> pd.DataFrame:
    """The table as it is shown, with scores in per cent."""

    def cells(row: pd.Series) -> dict[str, str]:
        def percent(name: str) -> str:
            return "-" if pd.isna(row[name]) else f"{100 * row[name]:.1f}"

        main = "balanced_accuracy"
        low, high = percent(main + "_low"), percent(main + "_high")
        return {
            "balanced (95%)": f"{percent(main)} ({low}-{high})",
            "sd": percent(main + "_sd"),
            "accuracy": percent("accuracy"),
            "abnormal": percent("abnormal_accuracy"),
            **{n.removeprefix("recall_"): percent(n) for n in row.index if n.startswith("recall_")},
            **{n[-5:]: percent(n) for n in row.index if n.startswith(main + "_step")},
            "auc": f"{row['auc']:.3f}",
            "weights": f"{row['parameters'] / 1e6:.1f} M",
            "strings/s": f"{row['per_second']:.0f}",
            "pretrained": "yes" if row["pretrained"] else "no",
            "seeds": f"{row['seeds']:.0f}",
        }

    return pd.DataFrame([cells(row) for _, row in result.iterrows()], index=list(result.index))
