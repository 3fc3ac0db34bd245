"""The table of `insulab compare`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from insulab.analysis.frames import complete
from insulab.analysis.scores import spoken
from insulab.analysis.topsis import topsis

_PREFIX = "metrics."
_SHARES = (
    *("accuracy", "abnormal_accuracy", "auc"),
    *("rotated_ap50", "mask_ap50", "precision", "recall", "paper_accuracy"),
)
_NO_CLASS = ("ap50_low", "ap50_high", "ap50_sd")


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
        main = main_metric(result)
        result[f"{main}_sd"] = variants[main].std()
        result["topsis"] = topsis(result[main], 1 / result["per_second"])
    return result


def main_metric(result: pd.DataFrame) -> str:
    """A classifier's AUC ranks trials, but its balanced accuracy says more in a table."""
    return str(next((n for n in ("balanced_accuracy", "ap50") if n in result), result.columns[0]))


def per_class(result: pd.DataFrame) -> dict[str, str]:
    """The columns that score one class, by their titles."""
    prefix = "ap50" if "ap50" in result else "recall"
    own = (n for n in result if n.startswith(f"{prefix}_") and n not in _NO_CLASS)
    return {f"{spoken(prefix)}, {n.removeprefix(f'{prefix}_')}": n for n in own}


def in_words(result: pd.DataFrame) -> pd.DataFrame:
    """The table as it is shown, with scores in per cent."""

    def cells(row: pd.Series) -> dict[str, str]:
        def percent(name: str) -> str:
            return "-" if pd.isna(row.get(name)) else f"{100 * row[name]:.1f}"

        main = main_metric(result)
        low, high = percent(main + "_low"), percent(main + "_high")
        return {
            f"{spoken(main)} (95%)": f"{percent(main)} ({low}-{high})",
            "sd": percent(main + "_sd"),
            **{spoken(name): percent(name) for name in _SHARES if name in row and name != main},
            **{title.partition(", ")[2]: percent(n) for title, n in per_class(result).items()},
            **{n[-5:]: percent(n) for n in row.index if n.startswith(main + "_step")},
            **{spoken(name): f"{row[name]:.0f}" for name in ("tp", "fp", "fn") if name in row},
            "weights": f"{row['parameters'] / 1e6:.1f} M",
            "per second": f"{row['per_second']:.3g}"
            if row["per_second"] < 100
            else f"{row['per_second']:.0f}",
            "TOPSIS": f"{row['topsis']:.3f}",
            "pretrained": "yes" if row["pretrained"] else "no",
            "seeds": f"{row['seeds']:.0f}",
        }

    return pd.DataFrame([cells(row) for _, row in result.iterrows()], index=list(result.index))
