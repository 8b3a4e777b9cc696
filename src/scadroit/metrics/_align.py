from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container, in_memory
from scadroit._inputs.labels import as_text, storable_names, type_positions
from scadroit._messages import MissingError, choices, listing, warn
from scadroit._storage.results import DEFAULT_KEY, read_result

type Estimates = Container | pd.DataFrame | np.ndarray
type Truth = str | pd.DataFrame | np.ndarray
type Groups = Mapping[str, Sequence[str]]

_ROUNDING = 0.02  # by which a table of rounded fractions may miss a sum of 1


@shared_docs
def align(
    data: Estimates,
    truth: Truth = "truth",
    *,
    groups: Groups | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Line estimates up with the truth, by the names of samples and cell types.

    A type that only the truth has counts as estimated at 0. A type that only the estimates have counts as absent
    where the truth sums to 1, and as not measured elsewhere.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to, or a table of samples by cell types.
    truth
        Key in `obsm`, or a table of known fractions for some or all samples. NaN means not measured. An array is
        matched by position.
    groups: {groups}
    key: {key}
    mod: {mod}

    Returns
    -------
    The estimates and the truth, with the same rows and columns. An entry that either lacks is NaN in both.

    Examples
    --------
    >>> import pandas as pd
    >>> import scadroit as sa
    >>> found = pd.DataFrame({"CD4": [0.25], "CD8": [0.25], "B": [0.5]})
    >>> sa.metrics.align(found, pd.DataFrame({"T": [0.6], "B": [0.4]}), groups={"T": ["CD4", "CD8"]})[0]
         B    T
    0  0.5  0.5
    """
    estimate, labels, known = _read(data, truth, key, mod)
    estimate, known = _same_rows(_fractions(estimate, "The estimates"), _fractions(known, "The truth"))
    storable = zip(known.columns, storable_names(known.columns), strict=True)
    names = {label: name for label, name in storable if name in estimate.columns}
    names |= dict(zip(labels, estimate.columns, strict=True))
    known = known.rename(columns=names)
    if groups:
        estimate = _merge(estimate, labels, {names.get(name, name): types for name, types in groups.items()})

    unestimated = known.columns.difference(estimate.columns, sort=False)
    if len(unestimated) == known.shape[1]:
        raise MissingError(
            f"The truth ({listing(known.columns)}) and the estimates ({listing(estimate.columns)}) share no cell type. "
            "Rename the truth's columns, or say which belong together with groups=."
        )
    if len(missed := unestimated[known[unestimated].sum().to_numpy() > 0]):
        warn(f"The estimates lack {listing(missed)}, scored as 0. If they have other names there, pass groups=.")
    columns = estimate.columns.append(unestimated)
    found = estimate.reindex(columns=columns, fill_value=0.0).to_numpy(copy=True)
    expected = known.reindex(columns=columns).to_numpy(copy=True)
    expected[np.ix_(known.sum(axis=1) >= 1 - _ROUNDING, ~columns.isin(known.columns))] = 0
    if n_failed := int((failed := estimate.isna().all(axis=1).to_numpy()).sum()):
        warn(f"{n_failed:,} of {len(failed):,} rows have no estimate, and are not compared.")
    skipped = np.isnan(found) | np.isnan(expected) | failed[:, None]
    if skipped.all():
        raise ValueError("No sample has both an estimate and a known composition. Check both tables for NaN.")
    found[skipped] = expected[skipped] = np.nan
    return pd.DataFrame(found, estimate.index, columns), pd.DataFrame(expected, estimate.index, columns)


def _read(data: Estimates, truth: Truth, key: str, mod: str | None) -> tuple[pd.DataFrame, list[str], pd.DataFrame]:
    if isinstance(data, pd.DataFrame | np.ndarray):
        if isinstance(truth, str):
            raise TypeError("A table of estimates needs the truth as a second table, as in evaluate(estimates, truth).")
        estimate = _named_like(data, truth)
        labels = [as_text(name) for name in estimate.columns]
    else:
        result = read_result(data, key, mod)
        estimate, labels, obsm = result.proportions, list(result.labels), result.target.adata.obsm
        if isinstance(truth, str):
            if truth not in obsm:
                raise MissingError(
                    f"There is no known composition in .obsm[{truth!r}]. Pass a table of samples by cell types as "
                    f"truth=, or one of {choices(truth, obsm)}."
                )
            truth = in_memory(obsm[truth]) if hasattr(obsm[truth], "columns") else np.asarray(obsm[truth])
    return estimate, labels, _named_like(truth, estimate)


def _named_like(table: pd.DataFrame | np.ndarray, other: pd.DataFrame | np.ndarray) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if np.shape(table) != np.shape(other):
        raise ValueError(
            f"The estimates and the truth have the shapes {np.shape(table)} and {np.shape(other)}. Pass DataFrames "
            "of samples by cell types, which are matched by name."
        )
    return pd.DataFrame(table, getattr(other, "index", None), getattr(other, "columns", None))


def _fractions(table: pd.DataFrame, name: str) -> pd.DataFrame:
    table = table.rename(columns=as_text)
    if len(text := table.select_dtypes(exclude=["number", "bool"]).columns):
        raise ValueError(f"{name} must hold only numbers, unlike {listing(text)}. Put sample names in the index.")
    if not table.columns.is_unique:
        raise ValueError(
            f"{name} must name each type once, unlike {listing(table.columns[table.columns.duplicated()])}."
        )
    table = table.astype(np.float64)
    if ((table < -1e-6) | (table > 1 + 1e-6)).any(axis=None):
        raise ValueError(
            f"{name} must be fractions from 0 to 1, not {table.min(axis=None):.3g} to {table.max(axis=None):.3g}. "
            "Divide percentages by 100, and numbers of cells by their sum."
        )
    return table.clip(lower=0)


def _same_rows(estimate: pd.DataFrame, known: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    if estimate.index.equals(known.index):
        return estimate, known
    ours, theirs = estimate.index.astype(str), known.index.astype(str)
    if not theirs.is_unique:
        raise ValueError(f"The truth repeats the samples {listing(theirs[theirs.duplicated()])}. Name each once.")
    positions = theirs.get_indexer(ours)
    if (positions < 0).all():
        raise MissingError(
            f"The rows of the truth ({listing(theirs, 3)}) and of the estimates ({listing(ours, 3)}) share no name. "
            "Index the truth by sample, with cell types as columns."
        )
    return estimate[positions >= 0], known.iloc[positions[positions >= 0]]


def _merge(estimate: pd.DataFrame, labels: list[str], groups: Groups) -> pd.DataFrame:
    types_of = {
        name: estimate.columns[type_positions(types, estimate.columns, labels, "groups")]
        for name, types in groups.items()
    }
    merged = {as_text(name): estimate[types].sum(axis=1, skipna=False) for name, types in types_of.items()}
    return estimate.drop(columns=[name for types in types_of.values() for name in types]).assign(**merged)
