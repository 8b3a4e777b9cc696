"""Map a result to and from the slots of an AnnData."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._inputs.colors import default_colors
from scadroit._inputs.containers import Container, Target, in_memory, resolve, tables_of
from scadroit._inputs.labels import type_positions
from scadroit._messages import MissingError, listing
from scadroit._storage.calls import clear_calls
from scadroit._storage.formats import RESULT, check_version, header, loaded, stored_keys

DEFAULT_KEY = "proportions"
INTERVAL_TABLES = ("lower", "upper")
DERIVED_TABLES = (*INTERVAL_TABLES, "uncalibrated", "parts")
ROW_COLUMNS = ("fit", "unexplained", "outlier", "total")
MODEL_SLOTS = ("genes", "profiles", "weights", "factors")
PLATFORM_SLOT = "platform"
COUNT_MODEL_SLOTS = ("adapted", "dispersions")


@dataclass(frozen=True)
class Result:
    """Proportions as they stand on an object. Only the table is required, as `concat` drops the rest."""

    target: Target
    key: str
    proportions: pd.DataFrame
    labels: pd.Series
    """The user's own name for each column."""
    colors: pd.Series
    record: dict[str, Any]
    """What is in `uns`, or nothing."""

    @property
    def uncalibrated(self) -> pd.DataFrame:
        """The proportions as the method gave them."""
        table = self.target.adata.obsm.get(f"{self.key}_uncalibrated")
        if table is None:
            return self.proportions
        table = in_memory(table).reindex(columns=self.proportions.columns)
        return table.where(table.notna().to_numpy(), self.proportions.to_numpy())  # joined from an uncalibrated fit

    @property
    def parts(self) -> pd.DataFrame:
        """The proportions of the types that were fitted, before any merging or calibration."""
        table = self.target.adata.obsm.get(f"{self.key}_parts")
        return self.uncalibrated if table is None else in_memory(table)

    @property
    def unexplained(self) -> np.ndarray:
        """Each row's unexplained share, or NaN if the result has none."""
        obs, name = self.target.adata.obs, f"{self.key}_unexplained"
        return np.asarray(obs[name], np.float64) if name in obs.columns else np.full(len(self.proportions), np.nan)

    def columns(self, wanted: Any, argument: str) -> pd.Index:
        """Find columns by label or stored name."""
        return self.proportions.columns[type_positions(wanted, self.proportions.columns, self.labels, argument)]


def read_result(data: Container, key: str, mod: str | None) -> Result:
    """Read the table `obsm[key]`, with its labels and colours."""
    holders = [name for name, adata in tables_of(data).items() if key in adata.obsm]
    target = resolve(data, mod, lambda table: table.mod in holders) if holders or mod else None
    if target is None or key not in target.adata.obsm:
        others = [other for adata in tables_of(data).values() for other in stored_keys(adata, RESULT) if other != key]
        remedy = f"Choose key= from {listing(others)}" if others else "Run scadroit.tl.deconvolve first"
        raise MissingError(f"There are no proportions in .obsm[{key!r}]. {remedy}.")
    table = target.adata.obsm[key]
    if not hasattr(table, "columns"):
        raise ValueError(f".obsm[{key!r}] is a bare array. Store a DataFrame with a column for each cell type.")
    table = in_memory(table).rename(columns=str)
    record = loaded(target.adata.uns[key]) if key in stored_keys(target.adata, RESULT) else {}
    labels = pd.Series(table.columns, table.columns, dtype=object)
    colors = pd.Series(default_colors(table.shape[1]), table.columns, dtype=object)
    if "format_version" in record:
        check_version(record, key)
    if {"cell_types", "labels", "colors"} <= set(record):  # concat keeps only what all objects agree on
        labels.update(pd.Series(record["labels"], record["cell_types"], dtype=object))
        colors.update(pd.Series(record["colors"], record["cell_types"], dtype=object))
    return Result(target, key, table, labels, colors, record)


def write_result(
    adata: AnnData, key: str, record: dict[str, Any], per_row: dict[str, np.ndarray], per_gene: dict[str, Any]
) -> None:
    """Store a new fit, and clear what was derived from the one before it."""
    adata.uns[key] = header(RESULT) | record
    clear_tables(adata, key, DERIVED_TABLES)
    clear_calls(adata, key)
    for name in (*MODEL_SLOTS, PLATFORM_SLOT, *COUNT_MODEL_SLOTS):
        adata.varm.pop(f"{key}_{name}", None)
    write_table(adata, key, per_row["proportions"], pd.Index(record["cell_types"].tolist()))
    for name in ROW_COLUMNS:
        if name in per_row:
            adata.obs[f"{key}_{name}"] = per_row[name]
    adata.varm.update({f"{key}_{name}": value for name, value in per_gene.items()})


def write_table(adata: AnnData, name: str, values: np.ndarray, columns: pd.Index) -> None:
    """Store rows by types in `obsm`."""
    adata.obsm[name] = pd.DataFrame(values, adata.obs_names, columns, copy=False)


def clear_tables(adata: AnnData, key: str, suffixes: Iterable[str]) -> None:
    """Delete the tables that belong to a result, unless they are results themselves."""
    for name in {f"{key}_{suffix}" for suffix in suffixes} - set(stored_keys(adata, RESULT)):
        adata.obsm.pop(name, None)


def editable_record(adata: AnnData, key: str) -> dict[str, Any]:
    """Give a result's entry in `uns` as a new dict, as a view shares the old one with its parent."""
    adata.uns[key] = dict(adata.uns[key])
    return adata.uns[key]
