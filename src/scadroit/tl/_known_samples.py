"""Read measured compositions of some of the mixtures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike

import numpy as np
import pandas as pd

from scadroit._inputs.labels import as_text
from scadroit._messages import MissingError, choices, listing, warn
from scadroit._storage.results import Result
from scadroit._tables import read_sheet


def read_known(
    result: Result, known: pd.DataFrame | str | PathLike[str], groups: Mapping[str, Sequence[str]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the rows that are known, their values by measured group, and the types in each group as a 0-1 matrix."""
    if isinstance(known, str | PathLike):
        known = read_sheet(known)
    if not isinstance(known, pd.DataFrame):
        raise TypeError(
            "known= takes a DataFrame, or the path of a sheet, with a row for each measured sample and a column for "
            "each cell type."
        )
    names, types = result.proportions.index, result.proportions.columns
    type_names = {*types, *result.labels}
    known = known.dropna(how="all").rename(index=_speller(names), columns=_speller([*type_names, *groups]))
    present = known.index.isin(names)
    if len(known) and not present.any():
        hint = " It looks transposed: pass known.T." if known.columns.isin(names).any() else ""
        raise MissingError(
            f"known has only rows that are not in .obs_names: {listing(known.index)}. Index it by sample names.{hint}"
        )
    further, known = known.index[~present], known[present]
    if not (known.index.is_unique and known.columns.is_unique and names[names.isin(known.index)].is_unique):
        raise ValueError("A sample or a cell type of known occurs twice. Give each a name of its own, or average them.")

    columns = [name for name in known.columns if name in groups or name in type_names]
    if not columns:
        raise MissingError(
            f"No column of known is a cell type of the result. Choose from {choices('', types)}, or pass groups=."
        )
    in_group = np.array([types.isin(result.columns(groups.get(name, name), "groups")) for name in columns], float)
    if (repeated := in_group.sum(axis=0) > 1).any():
        raise ValueError(f"{listing(types[repeated])} would count in two columns of known. Keep one of them.")
    values = known[columns].apply(pd.to_numeric, errors="coerce")
    if (values.isna() != known[columns].isna()).any(axis=None) or (np.isinf(values) | (values < 0)).any(axis=None):
        raise ValueError(
            "known must hold non-negative numbers: fractions, percentages or cell counts. Use NaN for gaps."
        )
    if len(columns) == 1:  # one type is compared with the rest, so it must be a share of the whole
        if values.iloc[:, 0].max() > 1:
            raise ValueError(
                "With a single cell type, known must hold fractions between 0 and 1. Divide percentages by 100."
            )
        values, in_group = pd.concat([values, 1 - values], axis=1), np.vstack([in_group, 1 - in_group])

    rows = np.flatnonzero(names.isin(known.index))
    table = values.loc[names[rows]].to_numpy(np.float64)
    usable = (
        result.proportions.iloc[rows].notna().any(axis=1).to_numpy()
        & (np.isfinite(table).sum(axis=1) > 1)
        & (np.nansum(table, axis=1) > 0)
    )
    if not usable.any():
        raise ValueError("No sample of known has both an estimate and two measured cell types. Add samples or types.")
    if len(ignored := known.columns.difference(columns)):
        warn(
            f"The columns {listing(ignored)} of known are no cell types of the result, and are ignored. To use them, "
            "pass groups=."
        )
    if len(further):
        warn(f"The rows {listing(further)} of known are not in .obs_names, and are ignored.")
    if not usable.all():
        warn(f"{listing(names[rows[~usable]])} have no estimate or fewer than two measured types, and are ignored.")
    return rows[usable], table[usable], in_group


def _speller(names: Iterable[str]) -> Callable[[object], str]:
    """Give a function that spells a heading as in `names`, if it differs from just one of them in case or spaces."""

    def plain(name: str) -> str:
        return " ".join(name.replace("_", " ").split()).casefold()

    plains = {name: plain(name) for name in names}
    n_alike = Counter(plains.values())
    loose = {text: name for name, text in plains.items() if n_alike[text] == 1}
    return lambda heading: loose.get(plain(as_text(heading)), as_text(heading))
