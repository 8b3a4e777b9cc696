"""Map calls to and from the columns of `obs`."""

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._inputs.containers import in_memory
from scadroit._messages import MissingError, listing

COLUMNS = ("first", "second", "confidence", "class", "coarse", "coarse_confidence")
CLASSES = ("singlet", "doublet", "uncertain")


def has_calls(adata: AnnData, key: str) -> bool:
    """Tell calls from a user's columns by their content, as `concat` drops the record in `uns`."""
    names = [f"{key}_class", f"{key}_confidence"]
    if not set(names) <= set(adata.obs.columns):
        return False
    return bool(in_memory(adata.obs[names[:1]])[names[0]].dropna().isin(CLASSES).all())


def check_call_columns(adata: AnnData, key: str) -> None:
    """Refuse to overwrite columns that are not calls."""
    if not has_calls(adata, key) and (taken := _present(adata, key)):
        raise ValueError(
            f".obs already has {listing(taken)}, where the calls would go. Rename or delete those columns."
        )


def write_calls(adata: AnnData, key: str, columns: dict[str, np.ndarray | pd.Categorical]) -> None:
    """Store one entry for each of `COLUMNS`."""
    for name in COLUMNS:
        adata.obs[f"{key}_{name}"] = columns[name]


def clear_calls(adata: AnnData, key: str) -> None:
    """Delete the calls of an earlier fit."""
    for name in _present(adata, key) if has_calls(adata, key) else ():
        del adata.obs[name]


def read_calls(adata: AnnData, key: str) -> pd.DataFrame:
    """Give the calls, under the names of `COLUMNS`."""
    if not has_calls(adata, key) or len(names := _present(adata, key)) < len(COLUMNS):
        raise MissingError(f"There are no calls in .obs for the result {key!r}. Run scadroit.tl.call_types first.")
    return in_memory(adata.obs[names]).set_axis(list(COLUMNS), axis=1)


def _present(adata: AnnData, key: str) -> list[str]:
    return [f"{key}_{name}" for name in COLUMNS if f"{key}_{name}" in adata.obs.columns]
