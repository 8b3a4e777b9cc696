from __future__ import annotations

import numpy as np
import pandas as pd

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._storage.results import DEFAULT_KEY, read_result


@shared_docs
def cell_counts(
    data: Container,
    n_cells: float | str | np.ndarray | pd.Series,
    *,
    whole: bool = True,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
) -> pd.DataFrame:
    """Give the number of cells of each type in each spot, from its number of nuclei.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written fractions of cells to.
    n_cells
        Each spot's number of cells, as from segmenting the image: a column of `obs`, a Series indexed by spot, or an
        array. One number, such as the tissue's typical count, stands for all spots.
    whole
        Round to whole cells that add up to `n_cells`, giving those left over to the largest remainders.
    key: {key}
    mod: {mod}

    Returns
    -------
    Spots by cell types. A row is NaN where it has no estimate or no number of cells.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, slide = sa.datasets.pancreas_cells(), sa.datasets.pancreas_slide()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(slide, cells)
    >>> bool((sa.get.cell_counts(slide, "n_cells").sum(axis=1) == slide.obs["n_cells"]).all())
    True
    """
    result = read_result(data, key, mod)
    table = result.proportions
    if result.record.get("params", {}).get("fractions") == "rna":
        raise ValueError("These are fractions of RNA, which do not count cells. Fit again with fractions='cells'.")
    if isinstance(n_cells, str):
        n_cells = result.target.obs_column(n_cells, "n_cells")
    elif np.ndim(n_cells) == 0:
        n_cells = np.full(len(table), n_cells)
    elif isinstance(n_cells, pd.Series) and not n_cells.index.equals(table.index):
        if not n_cells.index.isin(table.index).any():
            raise ValueError("The index of n_cells holds none of the .obs_names. Index it by spot, or pass an array.")
        n_cells = n_cells.reindex(table.index)
    totals = pd.to_numeric(pd.Series(n_cells)).to_numpy(np.float64, na_value=np.nan)
    if len(totals) != len(table) or (totals < 0).any() or np.isinf(totals).any():
        raise ValueError(f"n_cells needs one non-negative number, or one for each of the {len(table):,} rows.")
    if not whole:
        return table * totals[:, None]
    expected = table * totals.round()[:, None]
    counts = np.floor(expected)
    places = (expected - counts).rank(axis=1, method="first", ascending=False)
    return counts + places.le(totals.round() - counts.sum(axis=1), axis=0)
