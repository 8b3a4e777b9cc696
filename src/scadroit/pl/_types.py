"""The cell types of a figure: which are shown, under what names and in what colours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.colors import is_color_like, to_hex

from scadroit._inputs.colors import OTHER_COLOR, UNEXPLAINED_COLOR
from scadroit._inputs.containers import in_memory
from scadroit._inputs.labels import as_text, type_positions
from scadroit._messages import listing
from scadroit._storage.appearance import appearance
from scadroit._storage.results import INTERVAL_TABLES, Result
from scadroit._storage.verdict import unknown_markers

type Names = str | Sequence[str]
type Merge = Mapping[str, Names]
type Palette = Mapping[str, str]

_ROUNDING = 0.02
_N_MARKERS = 3


@dataclass(frozen=True)
class Types:
    """The shown types, each of which is one column of a result or the sum of several."""

    result: Result
    labels: list[str]
    colors: list[str]
    columns: list[np.ndarray]

    def shares(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Give rows by shown types."""
        return self._summed(self.result.proportions.to_numpy(np.float64), rows)

    def share(self, k: int) -> np.ndarray:
        """Give one column of `shares`."""
        return self.result.proportions.iloc[:, self.columns[k]].to_numpy(np.float64).sum(axis=1)

    def whole(self, rows: np.ndarray | slice = slice(None), *, unexplained: bool = False) -> np.ndarray:
        """Give the shown types, all others together and the unexplained share, as rows that sum to 1 or are NaN."""
        values = np.nan_to_num(self.result.proportions.to_numpy(np.float64)[rows])
        weights = np.zeros((values.shape[1], len(self.columns) + 2))
        for k, columns in enumerate(self.columns):
            weights[columns, k] = 1
        weights[:, -2] = 1 - weights.sum(axis=1)
        totals = values.sum(axis=1)
        # Columns that were dropped, as in concat, count as other types and do not inflate the rest.
        lost = np.where((totals > 0) & (totals < 1 - _ROUNDING), 1 - totals, 0)
        shares = values @ weights
        shares[:, -2] += lost
        rest = np.nan_to_num(self.result.unexplained[rows]) if unexplained else 0
        with np.errstate(invalid="ignore", divide="ignore"):
            shares *= ((1 - rest) / (totals + lost))[:, None]
        shares[:, -1] += rest
        return shares

    def intervals(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray | None:
        """Give the lower and upper ends, if there are any. They are NaN for merged types, as intervals do not add."""
        obsm, names = self.result.target.adata.obsm, self.result.proportions.columns
        slots = [f"{self.result.key}_{end}" for end in INTERVAL_TABLES]
        if not all(slot in obsm for slot in slots):
            return None
        tables = [in_memory(obsm[slot]).rename(columns=str).reindex(columns=names) for slot in slots]
        ends = np.array([self._summed(table.to_numpy(np.float64), rows) for table in tables])
        return np.where([len(columns) == 1 for columns in self.columns], ends, np.nan)

    def with_rest(self) -> tuple[list[str], list[str]]:
        """Give the labels and colours of the columns of `whole`. The last names the largest unknowns' markers."""
        other = "remaining types" if "other" in {label.lower() for label in self.labels} else "other"
        markers = [f"({', '.join(genes[:_N_MARKERS])})" for _, genes in unknown_markers(self.result)[:2]]
        unexplained = "\n".join(["unexplained", *markers])
        return [*self.labels, other, unexplained], [*self.colors, OTHER_COLOR, UNEXPLAINED_COLOR]

    def _summed(self, values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return np.column_stack([values[:, columns][rows].sum(axis=1) for columns in self.columns])


def choose_types(
    result: Result,
    wanted: Names | None = None,
    merge: Merge | None = None,
    palette: Palette | None = None,
    argument: str = "cell_types",
) -> Types:
    """Merge types, and then keep the wanted ones in the order given."""
    _check_values(result)
    labels, colors = appearance(result)
    names = list(result.proportions.columns)
    chosen = checked_palette(palette)
    colors = [
        chosen.get(label, chosen.get(name, color)) for name, label, color in zip(names, labels, colors, strict=True)
    ]
    columns = [np.array([k]) for k in range(len(names))]
    groups = {
        as_text(name): pd.unique(type_positions(parts, names, labels, "merge")) for name, parts in (merge or {}).items()
    }
    merged = [k for parts in groups.values() for k in parts]
    if repeated := {labels[k] for k in merged if merged.count(k) > 1}:
        raise ValueError(f"merge= puts {listing(repeated)} into several groups. Name each type once.")
    for name, parts in groups.items():
        if not len(parts):
            raise ValueError(f"merge= gives no cell types for {name!r}. List the types that it stands for.")
        names[parts[0]], labels[parts[0]], columns[parts[0]] = name, name, parts
        colors[parts[0]] = chosen.get(name, colors[parts[0]])
    absorbed = {k for parts in groups.values() for k in parts[1:]}
    kept = [k for k in range(len(names)) if k not in absorbed]
    shown = [labels[k] for k in kept]
    if clashes := [name for name in groups if shown.count(name) > 1]:
        raise ValueError(f"merge= makes {listing(clashes)}, which is also a type outside that group. Use another name.")
    if wanted is not None:
        wanted = as_text(wanted) if isinstance(wanted, int | np.integer) else wanted
        kept = [kept[k] for k in pd.unique(type_positions(wanted, [names[k] for k in kept], shown, argument))]
        if not kept:
            raise ValueError(f"{argument}= is empty. Choose from {listing(shown)}, or leave it out.")
    return Types(
        result,
        [labels[k] for k in kept],
        [colors[k] for k in kept],
        [columns[k] for k in kept],
    )


def fold(whole: np.ndarray, min_share: float) -> np.ndarray:
    """Move the types' shares below `min_share` into "other"."""
    small = np.where(whole[:, :-2] < min_share, whole[:, :-2], 0)
    return whole + np.column_stack([-small, small.sum(axis=1), np.zeros(len(whole))])


def check_share(value: float, argument: str) -> None:
    """Refuse a percentage where a fraction is meant."""
    if not 0 <= value <= 1:
        raise ValueError(f"{argument}={value} must lie between 0 and 1. For 5%, pass 0.05.")


def _check_values(result: Result) -> None:
    table = result.proportions
    if table.empty:
        raise ValueError(
            f".obsm[{result.key!r}] is empty, so there is nothing to draw. Check how the data were subset."
        )
    if text := list(table.select_dtypes(exclude=["number", "bool"]).columns):
        raise ValueError(f".obsm[{result.key!r}] has columns that are not numbers: {listing(text)}. Remove them.")
    values = table.to_numpy(np.float64)
    if (values < -1e-6).any() or np.isinf(values).any():
        raise ValueError(f".obsm[{result.key!r}] has negative or infinite values. Pass the key= of proportions.")


def checked_palette(palette: Palette | None) -> dict[str, str]:
    """Give the user's colours as hex strings."""
    if palette is None:
        return {}
    if not hasattr(palette, "items") or not all(is_color_like(color) for _, color in palette.items()):
        raise ValueError("palette= maps cell types to Matplotlib colours, as in {'beta': 'tab:blue'}.")
    return {as_text(name): to_hex(color) for name, color in palette.items()}
