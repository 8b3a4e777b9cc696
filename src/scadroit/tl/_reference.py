from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

import numpy as np
import pandas as pd

from scadroit._blocks.threads import thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.alignment import gene_list, warn_of_unknown_genes
from scadroit._inputs.cells import label_cells, read_sources
from scadroit._inputs.containers import Container, prepare_to_write, resolve
from scadroit._inputs.gene_names import identifiers, is_mitochondrial, listed_genes
from scadroit._inputs.labels import storable_names
from scadroit._inputs.values import Expression, reference_unit
from scadroit._messages import listing, logger, option, warn
from scadroit._methods.adroit import reference_stability, specificity
from scadroit._reference.harmonize import harmonize
from scadroit._reference.reference import Reference, Unit
from scadroit._reference.selection import Selection, select_genes
from scadroit._storage.formats import REFERENCE, check_key, without_none
from scadroit._storage.references import DEFAULT_KEY, write_reference

_FEW_CELLS = 10


@shared_docs
def adroit_reference(
    data: Container,
    groupby: str,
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
    groupby: {groupby_cells}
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
        Format version, parameters, labels, colours, and cells and RNA per type and donor. With `use_raw=True` it
        also holds all of the above, as the genes are not those of `.var`.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells = sa.datasets.pancreas_cells()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> cells.varm["adroit_mean"].loc["INS"].idxmax()
    'beta'
    """
    target = resolve(data, mod, lambda table: groupby in table.obs_columns)
    check_key(target.adata, key_added, REFERENCE)
    if not copy:
        prepare_to_write(target.adata)
    if unit not in (None, *get_args(Unit.__value__)):
        raise ValueError(option("unit", unit) + f" is unknown. Choose from {listing(get_args(Unit.__value__))}.")
    n_threads = thread_count(n_jobs)
    cells = label_cells(target, groupby, sample_key, mask_obs)
    batches = None if batch_key is None else read_sources(target, cells.index, "batch_key", batch_key)[0]
    expression = Expression(target.adata, layer, use_raw, f"scadroit.tl.adroit_reference(data, {groupby!r}, ...")
    var = identifiers(expression.var)
    allowed, selection = _allowed_genes(var, genes)

    rows = expression.rows(cells.index, n_threads)

    def read_unit(survey: np.ndarray) -> Unit:
        expression.check(survey)
        n_cells = np.bincount(cells.types, survey["total"] > 0)
        if (empty := n_cells == 0).any():
            raise ValueError(
                f"Every cell of {listing(cells.labels[empty])} has zero counts. Leave them out with "
                + option("mask_obs")
                + "."
            )
        return unit or reference_unit(survey, n_cells)

    summary = harmonize(rows, cells.types, cells.donors, batches, read_unit=read_unit, n_threads=n_threads)
    statistics, unit = summary.statistics, summary.unit
    types = storable_names(cells.labels)
    _report(types, cells.labels, statistics.n_cells, unit)
    if statistics.n_donors == 1:
        logger.info("With one donor, variation between donors is unknown, and Bisque and CSCD do not apply.")
    params = {"groupby": groupby, "sample_key": sample_key, "batch_key": batch_key, "layer": layer, "use_raw": use_raw}
    reference = Reference(
        **vars(statistics),
        var=var,
        types=types,
        labels=cells.labels,
        colors=cells.colors,
        donors=cells.donor_names,
        unit=unit,
        selected=select_genes(statistics, allowed, selection) if selection else allowed,
        specificity=specificity(statistics, np.arange(len(var))),
        stability=reference_stability(statistics),
        params=without_none(params) | {"genes": selection or "list"},
    )
    target = target.for_writing(copy=copy)
    write_reference(target.adata, reference, key_added, whole=use_raw)
    return target.container if copy else None


def _allowed_genes(var: pd.DataFrame, genes: Selection | Sequence[str] | None) -> tuple[np.ndarray, Selection | None]:
    allowed = ~is_mitochondrial(var)
    if genes is None or isinstance(genes, str):
        if genes not in {None, "markers", "variable"}:
            raise ValueError(
                option("genes", genes) + " is unknown. Pass 'markers', 'variable' or a list of gene names."
            )
        return allowed, "variable" if genes == "variable" else "markers"
    wanted = gene_list(genes)
    listed, found = listed_genes(var, wanted)
    warn_of_unknown_genes(wanted, found)
    return allowed & listed, None


def _report(types: pd.Index, labels: np.ndarray, n_cells: np.ndarray, unit: Unit) -> None:
    logger.info("Summarised %d cells of %d types, read as %s.", n_cells.sum(), len(types), unit)
    if renamed := [f"{label!r} as {name!r}" for label, name in zip(labels, types, strict=True) if label != name]:
        warn(
            f"Some labels cannot be saved as column names, so tables show {', '.join(renamed)}. Both spellings are "
            "accepted."
        )
    small = [f"{label} ({n})" for label, n in zip(labels, n_cells, strict=True) if n < _FEW_CELLS]
    if small and unit != "bulk":
        warn(
            f"Types with fewer than {_FEW_CELLS} cells have noisy profiles: {', '.join(small)}. To leave them "
            "out, use " + option("mask_obs") + " here or " + option("cell_types") + " in deconvolve."
        )
