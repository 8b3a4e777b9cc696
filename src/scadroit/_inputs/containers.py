"""Find the AnnData inside whatever the user passed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._messages import MissingError, choices, either, listing, option

if TYPE_CHECKING:
    from mudata import MuData
    from spatialdata import SpatialData

type Container = AnnData | MuData | SpatialData


def _is(data: Any, module: str, name: str) -> bool:
    # An instance can exist only once its library is loaded, so nothing needs importing.
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def tables_of(data: Container) -> Mapping[str | None, AnnData]:
    """Give the modalities of a MuData, the tables of a SpatialData, or an AnnData under the name `None`."""
    if isinstance(data, AnnData):
        return {None: data}
    if _is(data, "mudata", "MuData"):
        return data.mod
    if _is(data, "spatialdata", "SpatialData"):
        return data.tables
    raise TypeError(
        f"Expected an AnnData, MuData or SpatialData, not {type(data).__name__}. "
        "Read a table of bulk samples with scadroit.io.read_bulk(path), or wrap one with samples as rows in "
        "AnnData(table)."
    )


def in_memory(frame: Any) -> pd.DataFrame:
    """Give `obs` or `var` as a DataFrame, also if it was opened lazily."""
    return frame if isinstance(frame, pd.DataFrame) else frame.to_memory()


@dataclass(frozen=True)
class Target:
    """An AnnData, and the container that holds it."""

    container: Container
    mod: str | None

    @property
    def adata(self) -> AnnData:
        """The AnnData that is read and written."""
        return tables_of(self.container)[self.mod]

    @property
    def obs_columns(self) -> list[str]:
        """Names that `obs_column` accepts."""
        shared = self.container.obs.columns if _is(self.container, "mudata", "MuData") else []
        return list(dict.fromkeys([*self.adata.obs.columns, *shared]))

    def obs_column(self, name: str, argument: str) -> pd.Series:
        """Give a column of the AnnData's `obs` or else of a MuData's own, which is aligned by name."""
        if name not in self.obs_columns:
            raise MissingError(
                option(argument, name) + f" is no column of .obs. Choose from {choices(name, self.obs_columns)}."
            )
        if name in self.adata.obs.columns:
            obs = self.adata.obs
            return obs[name] if isinstance(obs, pd.DataFrame) else in_memory(obs[[name]])[name]
        column = self.container.obs[name]
        if column.index.is_unique:
            return column.reindex(self.adata.obs_names)
        positions = np.ravel(self.container.obsmap[self.mod])  # from 1; 0 where the modality lacks the row
        return column[positions > 0].iloc[np.argsort(positions[positions > 0])]

    def mask(self, mask: str | np.ndarray | pd.Series | None, axis: str) -> np.ndarray:
        """Resolve `mask_obs` or `mask_var`: a boolean array, or the name of a boolean column."""
        names, argument = getattr(self.adata, f"{axis}_names"), f"mask_{axis}"
        if mask is None:
            return np.ones(len(names), bool)
        if isinstance(mask, str):
            mask = self.obs_column(mask, argument) if axis == "obs" else self.var_column(mask, argument)
        values = _series_as_mask(mask, names) if isinstance(mask, pd.Series) else np.array(mask)
        if values.dtype != bool or values.shape != (len(names),):
            raise ValueError(
                either(argument, option(argument))
                + f" needs one True or False for each of the {len(names):,} entries of .{axis}, but has type "
                f"{values.dtype} and shape {values.shape}. "
                + either(
                    f"Pass a comparison, such as data.{axis}['column'] == value.", "Name a column of True and False."
                )
            )
        if not values.any():
            raise ValueError(
                either(argument, option(argument))
                + " is False everywhere, so nothing is left. True marks what to keep."
            )
        return values

    def var_column(self, name: str, argument: str) -> pd.Series:
        """Give a column of `var`."""
        columns = self.adata.var.columns
        if name not in columns:
            raise MissingError(option(argument, name) + f" is no column of .var. Choose from {choices(name, columns)}.")
        return in_memory(self.adata.var[[name]])[name]

    def for_writing(self, *, copy: bool) -> Target:
        """Give the target that results go to: this one, or a copy."""
        if not copy:
            return self
        if _is(self.container, "spatialdata", "SpatialData"):
            # Images and shapes are shared, as they may be huge and are never written.
            names = [name for _, name, _ in self.container.gen_elements()]
            duplicate = self.container.subset(names, filter_tables=False)
            for name, table in self.container.tables.items():
                duplicate.tables[name] = table.copy()
            return Target(duplicate, self.mod)
        if isinstance(self.container, AnnData) and self.container.isbacked:
            return Target(self.container.to_memory(copy=True), None)
        return Target(self.container.copy(), self.mod)


def _series_as_mask(series: pd.Series, names: pd.Index) -> np.ndarray:
    """Align by name where the Series has all the names, and read missing booleans as False."""
    if not series.index.equals(names) and series.index.is_unique and names.isin(series.index).all():
        series = series.reindex(names)
    if pd.api.types.infer_dtype(series.astype(object)) == "boolean":
        return series.astype("boolean").to_numpy(bool, na_value=False, copy=True)
    return series.to_numpy()


def resolve(data: Container, mod: str | None, suits: Callable[[Target], bool] | None = None) -> Target:
    """Pick the table named `mod`, or else the only one there is, or else the only one that `suits`."""
    names = list(tables_of(data))
    if names == [None]:
        return Target(data, None)
    if mod is not None:
        if mod not in names:
            raise MissingError(
                option("mod", mod) + f" is no modality or table of this object. Choose from {choices(mod, names)}."
            )
        return Target(data, mod)
    suitable = [name for name in names if len(names) == 1 or (suits is not None and suits(Target(data, name)))]
    if len(suitable) != 1:
        raise ValueError(
            "Say which modality or table to use: pass " + option("mod") + f" with one of {listing(suitable or names)}."
        )
    return Target(data, suitable[0])


def prepare_to_write(adata: AnnData) -> None:
    """Refuse, before any work, an object that results cannot be stored on."""
    if adata.is_view and adata.isbacked:
        raise ValueError(
            "Results cannot be stored on a slice of a backed object. Pass the whole object with mask_obs=, "
            "or load the slice with .to_memory()."
        )
