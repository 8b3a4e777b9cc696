from __future__ import annotations

from copy import deepcopy

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._data.appearance import appearance
from scadroit._data.containers import Container, in_memory
from scadroit._data.formats import loaded
from scadroit._data.labels import as_text, encode
from scadroit._data.messages import logger
from scadroit._data.result_slots import DEFAULT_KEY, read_result
from scadroit._data.slide_elements import all_positions
from scadroit._data.slides import slide_column


def proportions(data: Container, *, dropna: bool = True, key: str = DEFAULT_KEY, mod: str | None = None) -> AnnData:
    """Give the proportions as an AnnData with cell types as variables, for Scanpy and Squidpy functions.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to.
    dropna
        Leave out rows without an estimate, as one NaN spoils neighbour graphs and spatial statistics.
    key
        Key of the result.
    mod
        Modality of a MuData, or table of a SpatialData.

    Returns
    -------
    An AnnData with the proportions as `X`, each type's `label` and `color` in `var`, and copies of `obs` with
    its colours, `obsm["spatial"]` and `uns["spatial"]`. `obs` includes the columns of a MuData. A SpatialData table
    without coordinates gets the centres of the shapes that it annotates.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, slide = sa.datasets.pancreas_cells(), sa.datasets.pancreas_slide()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(slide, cells)
    >>> "beta" in sa.get.proportions(slide).var_names
    True
    """
    result = read_result(data, key, mod)
    target, values = result.target, result.proportions.to_numpy()
    kept = ~np.isnan(values).all(axis=1) if dropna else np.ones(len(values), bool)
    if not kept.all():
        logger.info(f"{(~kept).sum():,} of {len(kept):,} rows have no estimate and are left out.")
    obs = in_memory(target.adata.obs).copy()
    for name in target.obs_columns[obs.shape[1] :]:
        obs[name] = target.obs_column(name, "obs").array
    labels, colors = appearance(result)
    var = pd.DataFrame({"label": labels, "color": colors}, result.proportions.columns)
    adata = AnnData(values[kept], obs=obs[kept].copy(), var=var)
    if (positions := all_positions(target)) is not None:
        adata.obsm["spatial"] = positions[kept]
    for name in ["spatial", *(f"{column}_colors" for column in obs.columns)]:
        if name in target.adata.uns:
            adata.uns[name] = deepcopy(loaded(target.adata.uns[name]))
    if (column := slide_column(target)) is not None:
        # Squidpy takes every entry for a slide, also those that subsetting has emptied.
        present = set(encode(adata.obs[column].drop_duplicates().astype(object))[1])
        adata.uns["spatial"] = {name: entry for name, entry in adata.uns["spatial"].items() if as_text(name) in present}
    return adata
