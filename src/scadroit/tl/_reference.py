from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from scadroit._blocks.threads import thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.cells import coarser_labels, label_cells, read_sources, split_levels
from scadroit._inputs.containers import Container, prepare_to_write, resolve
from scadroit._inputs.summaries import build_reference
from scadroit._inputs.values import Expression
from scadroit._messages import listing, logger, option
from scadroit._reference.reference import Unit
from scadroit._reference.selection import Selection
from scadroit._storage.formats import REFERENCE, check_key, without_none
from scadroit._storage.references import DEFAULT_KEY, mark_cells, write_reference


@shared_docs
def adroit_reference(
    data: Container,
    groupby: str | Sequence[str],
    *,
    sample_key: str | None = None,
    batch_key: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    genes: Selection | Sequence[str] = "markers",
    mask_obs: str | np.ndarray | pd.Series | None = None,
    unit: Unit | None = None,
    key_added: str = DEFAULT_KEY,
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Container | None:
    """Summarise labelled cells for every deconvolution method.

    Parameters
    ----------
    data
        Cells with raw counts, in memory, backed or as a Dask array. Normalised values on a linear scale and purified
        bulk profiles work too, but do not tell RNA per cell.
    groupby
        Column of `obs` with each cell's type. Unlabelled and empty cells are left out. Of several columns that nest,
        such as broad types and their subtypes, the finest is fitted, and :func:`merge_types` gives the others.
    sample_key
        Column of `obs` with each cell's donor. Without it, variation between donors is unknown, and Bisque and CSCD
        do not apply.
    batch_key
        Column of `obs` with each cell's study or assay. Batches are brought onto the largest one through the types that
        they share. Without it, a donor counts as a batch if its depth, platform or list of genes is plainly another.
    layer: {layer}
    use_raw: {use_raw}
    genes
        How AdRoit's informative genes are chosen: `"markers"` of each type, the most `"variable"` genes over
        balanced types, or a list of names. A list binds every method. Mitochondrial genes are always left out.
    mask_obs: {mask_obs_cells}
    unit
        What the rows are: `"counts"` of single cells, `"normalized"` values, or `"bulk"` profiles of purified types.
        By default this is told from the values. Pass `"counts"` for corrected counts that are no whole numbers.
    key_added
        Key of the reference, so that several can sit on one object.
    mod: {mod}
    n_jobs: {n_jobs}
    copy: {copy}

    Returns
    -------
    `None`, or the copy. With the default key, these slots are written:

    `.varm["adroit_mean"]`, `.varm["adroit_dispersion"]`
        Negative binomial parameters, genes by types. The variance is `mean + dispersion * mean**2`.
    `.varm["adroit_weights"]`
        AdRoit's weights, in the columns `specificity` and `stability`.
    `.varm["adroit_variance"]`, `"adroit_residual_variance"`, `"adroit_cpm"`, `"adroit_detected"`
        Further statistics, genes by types.
    `.varm["adroit_log_mean"]`, `"adroit_log_variance"`
        Moments of log-normalised values.
    `.varm["adroit_donor_sums"]`
        Sparse raw sums, genes by pairs of type and donor.
    `.var["adroit_selected"]`
        The informative genes.
    `.uns["adroit"]`
        Format version, parameters, labels, colours, cells and RNA per type and donor, and `"cautions"` for each type.
        With `use_raw=True` it also holds all of the above, as the genes are not those of `.var`.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells = sa.datasets.pancreas_cells()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> cells.varm["adroit_mean"].loc["INS"].idxmax()
    'beta'
    """
    target = resolve(data, mod, lambda table: set(np.atleast_1d(groupby)) <= set(table.obs_columns))
    check_key(target.adata, key_added, REFERENCE)
    if not copy:
        prepare_to_write(target.adata)
    if unit not in (None, *get_args(Unit.__value__)):
        raise ValueError(option("unit", unit) + f" is unknown. Choose from {listing(get_args(Unit.__value__))}.")
    n_threads = thread_count(n_jobs)
    groupby, coarser = split_levels(target, groupby)
    cells = label_cells(target, groupby, sample_key, mask_obs)
    levels = {name: coarser_labels(target, cells, name) for name in coarser}
    batches = None if batch_key is None else read_sources(target, cells.index, "batch_key", batch_key)[0]
    expression = Expression(target.adata, layer, use_raw, f"scadroit.tl.adroit_reference(data, {groupby!r}, ...")
    reference = build_reference(expression, cells, batches=batches, genes=genes, unit=unit, n_threads=n_threads)
    if reference.n_donors == 1:
        logger.info("With one donor, variation between donors is unknown, and Bisque and CSCD do not apply.")
    params = {"groupby": groupby, "sample_key": sample_key, "batch_key": batch_key, "layer": layer, "use_raw": use_raw}
    reference = replace(reference, levels=levels, params=without_none(params) | reference.params)
    target = target.for_writing(copy=copy)
    write_reference(target.adata, reference, key_added, whole=use_raw)
    mark_cells(target, key_added, cells.index)
    return target.container if copy else None
