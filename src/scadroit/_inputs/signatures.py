"""Take a table of genes by cell types, such as a published signature, as the reference."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._inputs.cells import MAX_TYPES, label_cells
from scadroit._inputs.containers import Target
from scadroit._inputs.labels import as_text
from scadroit._inputs.summaries import build_reference
from scadroit._inputs.values import Expression
from scadroit._messages import listing
from scadroit._reference.reference import Reference
from scadroit._tables import read_gene_table


def table_reference(source: pd.DataFrame | Path) -> Reference:
    """Read each column as a purified profile. Columns of one name are replicates."""
    profiles = read_gene_table(source, genes_in="rows") if isinstance(source, Path) else _as_anndata(source)
    if profiles.n_obs > profiles.n_vars:  # there are always more genes than types
        profiles = profiles.T
    labels = profiles.obs_names.to_numpy(object)
    types = pd.unique(labels)
    if not 2 <= len(types) <= MAX_TYPES:
        raise ValueError(
            f"A table as the reference needs a column of numbers for each of 2 to {MAX_TYPES} cell types, but this one "
            f"has {len(types):,}: {listing(types)}. Single cells and their labels go in an AnnData."
        )
    if (empty := ~profiles.to_df().any(axis=1).to_numpy()).any():
        raise ValueError(f"The reference table is zero in every gene of {listing(labels[empty])}. Drop those columns.")
    profiles.obs = pd.DataFrame({"cell_type": pd.Categorical(labels, types)}, np.arange(len(labels)).astype(str))
    cells = label_cells(Target(profiles, None), "cell_type", None, None)
    reference = build_reference(Expression(profiles, None, False, "", "The reference table"), cells, unit="bulk")
    return replace(reference, params=reference.params | {"table": True})


def _as_anndata(table: pd.DataFrame) -> AnnData:
    """Take columns of text as names of genes, as `pandas.read_csv` leaves them without `index_col=`."""
    table = table.dropna(how="all").dropna(axis=1, how="all").infer_objects()
    values, var = table.select_dtypes("number"), table.select_dtypes(exclude="number").astype(str).rename(columns=str)
    var.index = pd.Index([as_text(name).strip() for name in table.index.get_level_values(0)])
    if pd.api.types.is_integer_dtype(table.index) and len(var.columns):
        var.index = pd.Index(var.iloc[:, 0].str.strip().to_numpy())
    obs = pd.DataFrame(index=np.arange(values.shape[1]).astype(str))
    profiles = AnnData(values.to_numpy(np.float32, na_value=np.nan).T, obs)
    profiles.var, profiles.obs_names = var, pd.Index([as_text(name).strip() for name in values.columns])
    return profiles
