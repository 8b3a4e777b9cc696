from __future__ import annotations

from copy import deepcopy

import pandas as pd
from anndata import AnnData

from scadroit._data.containers import Container, in_memory
from scadroit._data.formats import loaded
from scadroit._data.result_slots import DEFAULT_KEY, read_result


def proportions(data: Container, *, key: str = DEFAULT_KEY, mod: str | None = None) -> AnnData:
    """Give the proportions as an AnnData with cell types as variables, for Scanpy and Squidpy functions.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to.
    key
        Key of the result.
    mod
        Modality of a MuData, or table of a SpatialData.

    Returns
    -------
    An AnnData with the proportions as `X`, each type's `label` and `color` in `var`, and copies of `obs`,
    `obsm["spatial"]` and `uns["spatial"]`.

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
    source = result.target.adata
    var = pd.DataFrame({"label": result.labels, "color": result.colors})
    adata = AnnData(result.proportions.to_numpy(copy=True), obs=in_memory(source.obs).copy(), var=var)
    if "spatial" in source.obsm:
        adata.obsm["spatial"] = loaded(source.obsm["spatial"]).copy()
    if "spatial" in source.uns:
        adata.uns["spatial"] = deepcopy(loaded(source.uns["spatial"]))
    return adata
