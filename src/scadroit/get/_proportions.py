from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._messages import logger
from scadroit._spatial.derived import with_rows_of
from scadroit._storage.appearance import appearance
from scadroit._storage.results import DEFAULT_KEY, read_result


@shared_docs
def proportions(data: Container, *, dropna: bool = True, key: str = DEFAULT_KEY, mod: str | None = None) -> AnnData:
    """Give the proportions as an AnnData with cell types as variables, for Scanpy, Squidpy and SpatialData.

    Parameters
    ----------
    data: {data_result}
    dropna
        Leave out rows without an estimate, as one NaN spoils neighbour graphs and spatial statistics.
    key: {key}
    mod: {mod}

    Returns
    -------
    An AnnData with the proportions as `X`, each type's `label` and `color` in `var`, and copies of `obs` with
    its colours, `obsm["spatial"]` and `uns["spatial"]`. `obs` includes the columns of a MuData. A SpatialData table
    without coordinates gets the centres of the shapes that it annotates. It keeps its link to them, so that
    `sdata["shares"] = scadroit.get.proportions(sdata)` makes each type a value for spatialdata-plot.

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
    labels, colors = appearance(result)
    var = pd.DataFrame({"label": labels, "color": colors}, result.proportions.columns)
    return with_rows_of(target, kept, values[kept], var)
