"""Read which cells to use, and their types and donors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scadroit._inputs.colors import category_colors
from scadroit._inputs.containers import Target
from scadroit._inputs.labels import encode
from scadroit._messages import listing, logger, option, warn

MAX_TYPES = 500
_SOURCES = {"sample_key": (10_000, "donor", "donors"), "batch_key": (1000, "batch", "batches")}


@dataclass(frozen=True)
class LabelledCells:
    """The chosen cells that have a label. Codes count only the types and donors that occur among them."""

    index: np.ndarray
    types: np.ndarray
    donors: np.ndarray
    labels: np.ndarray
    donor_names: np.ndarray
    colors: np.ndarray


def label_cells(
    target: Target, groupby: str, sample_key: str | None, mask_obs: str | np.ndarray | pd.Series | None
) -> LabelledCells:
    """Read the labels, and refuse a column that cannot be one of cell types or donors."""
    codes, categories = encode(target.obs_column(groupby, "groupby"))
    mask = target.mask(mask_obs, "obs")
    if n_unlabelled := (mask & (codes < 0)).sum():
        logger.info("Left out %d cells that have no label in %r.", n_unlabelled, groupby)
    index = np.flatnonzero(mask & (codes >= 0))
    used, types = np.unique(codes[index], return_inverse=True)
    if len(used) < 2:
        raise ValueError(
            "Deconvolution needs at least two cell types, but "
            + option("groupby", groupby)
            + f" has {listing(categories[used])} among the chosen cells. Choose a column with the cluster labels, "
            "or keep more cells."
        )
    if len(used) > MAX_TYPES:
        raise ValueError(
            option("groupby", groupby)
            + f" has {len(used):,} different values, and the limit is {MAX_TYPES} cell types. Choose a column with "
            "cluster labels, not barcodes or measurements."
        )

    donors, donor_names = np.zeros(len(index), np.intp), np.array(["all"], dtype=object)
    if sample_key is not None:
        donors, donor_names = read_sources(target, index, "sample_key", sample_key)

    holder = target.adata if groupby in target.adata.obs.columns else target.container
    colors = category_colors(len(categories), used, holder.uns.get(f"{groupby}_colors"))
    return LabelledCells(index, types, donors, categories[used], donor_names, colors)


def read_sources(target: Target, index: np.ndarray, argument: str, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Give the codes and the names of these cells' donors or batches."""
    limit, singular, plural = _SOURCES[argument]
    all_codes, categories = encode(target.obs_column(column, argument))
    present, codes = np.unique(all_codes[index], return_inverse=True)
    if len(present) > limit:
        raise ValueError(
            option(argument, column)
            + f" has {len(present):,} different values, and the limit is {limit:,} {plural}. Choose a column that "
            f"names {plural}, not cells."
        )
    if present[0] < 0:
        warn(f"{(codes == 0).sum():,} cells have no value in {column!r}, and count as one further {singular}.")
    return codes, np.append(categories, "(unknown)")[present]


def split_levels(target: Target, groupby: str | Sequence[str]) -> tuple[str, list[str]]:
    """Give the column with the most labels, and the others."""
    columns = [groupby] if isinstance(groupby, str) else list(dict.fromkeys(groupby))
    if len(columns) > 1:
        columns.sort(key=lambda name: -target.obs_column(name, "groupby").nunique())
    return columns[0], columns[1:]


def coarser_labels(target: Target, cells: LabelledCells, column: str) -> np.ndarray:
    """Give the one label that each type's cells have in another column."""
    codes, categories = encode(target.obs_column(column, "groupby"))
    by_type = pd.Series(codes[cells.index]).where(codes[cells.index] >= 0).groupby(cells.types)
    if (split := by_type.nunique().to_numpy() != 1).any():
        raise ValueError(
            "The levels of " + option("groupby") + f" do not nest: the cells of {listing(cells.labels[split])} have "
            f"several labels, or none, in {column!r}. Give each fine type one coarse label, or use a single column."
        )
    return categories[by_type.first().to_numpy(np.intp)]
