"""A new AnnData over the same rows as the user's, ready for Scanpy, Squidpy and SpatialData."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._inputs.containers import Target, in_memory
from scadroit._inputs.labels import as_text, encode
from scadroit._spatial.elements import all_positions
from scadroit._spatial.slides import slide_column
from scadroit._storage.formats import loaded


def with_rows_of(target: Target, kept: np.ndarray, matrix: Any, var: pd.DataFrame) -> AnnData:
    """Wrap a matrix in copies of the `kept` rows' annotation, colours, coordinates and images."""
    obs = in_memory(target.adata.obs).copy()
    for name in target.obs_columns[obs.shape[1] :]:
        obs[name] = target.obs_column(name, "obs").array
    adata = AnnData(matrix, obs=obs[kept].copy(), var=var)
    if (positions := all_positions(target)) is not None:
        adata.obsm["spatial"] = positions[kept]
    for name in ["spatial", *(f"{column}_colors" for column in obs.columns)]:
        if name in target.adata.uns:
            adata.uns[name] = deepcopy(loaded(target.adata.uns[name]))
    if (link := target.adata.uns.get("spatialdata_attrs", {})).get("region_key") in adata.obs:
        # SpatialData refuses a table that names an element for which it has no row.
        regions = adata.obs[link["region_key"]].astype("category").cat.remove_unused_categories()
        adata.obs[link["region_key"]] = regions
        adata.uns["spatialdata_attrs"] = {**link, "region": regions.cat.categories.tolist()}
    if (column := slide_column(target)) is not None:
        # Squidpy takes every entry for a slide, also those that subsetting has emptied.
        present = set(encode(adata.obs[column].drop_duplicates().astype(object))[1])
        adata.uns["spatial"] = {name: entry for name, entry in adata.uns["spatial"].items() if as_text(name) in present}
    return adata
