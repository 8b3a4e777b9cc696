from __future__ import annotations

import numpy as np

from scadroit._blocks.threads import thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container, prepare_to_write
from scadroit._model.intervals import Bounds, scale_variances
from scadroit._storage.models import read_fit
from scadroit._storage.results import DEFAULT_KEY, INTERVAL_TABLES, editable_record, read_result, write_table


@shared_docs
def intervals(
    data: Container,
    *,
    level: float = 0.95,
    layer: str | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Container | None:
    """Put an interval around each proportion.

    Intervals cover counting noise, the few cells behind a spot, the reference's sampling and donors, and the platform
    effect. The last three are shared by all rows, so they do not average out over a cohort, and differences between
    rows are more certain than the intervals suggest. They assume that the reference lacks no type.

    Parameters
    ----------
    data
        An object that :func:`deconvolve` has fitted with the default method. Rows may have been subset since.
    level
        The chance that an interval holds the truth.
    layer: {layer_moved}
    key: {key}
    mod: {mod}
    n_jobs: {n_jobs}
    copy: {copy}

    Returns
    -------
    `None`, or the copy. With the default key, these slots are written:

    `.obsm["proportions_lower"]`, `.obsm["proportions_upper"]`
        The bounds, shaped like the proportions.
    `.uns["proportions"]["intervals"]`
        The level.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> sa.tl.intervals(bulk)
    >>> bool((bulk.obsm["proportions_lower"] <= bulk.obsm["proportions"]).all(axis=None))
    True
    """
    if not 0 < level < 1:
        raise ValueError(f"level={level!r} is no probability. Pass a number between 0 and 1, such as 0.95.")
    result = read_result(data, key, mod)
    if not copy:
        prepare_to_write(result.target.adata)
    fit = read_fit(result, layer, "scadroit.tl.intervals(data, ...", thread_count(n_jobs), needs_counts=True)
    record, calibration = fit.record, result.record.get("calibration")
    to_fractions = (calibration["factors"] if calibration else 1) / record["to_rna"]
    counts_cells = result.record["params"]["fractions"] == "cells"

    bounds = np.full((2, *result.proportions.shape), np.nan)
    for positions, rows, model in fit.libraries():
        variances = scale_variances(model, record["n_cells"], record["cell_size_cv"], record["donor_size_cv"])
        if calibration:
            variances = np.minimum(variances, calibration["scale_variances"])
        cell_variances = counts_cells * np.log1p(record["cell_size_cv"] ** 2)
        compute = Bounds(
            model, to_fractions, variances, cell_variances, record["n_molecules"] / record["n_cells"], level
        )
        found = rows.stack(compute, fit.rna[positions], fit.depths[positions], description="Intervals")
        bounds[:, rows.index] = found.transpose(1, 0, 2)

    target, estimates = result.target.for_writing(copy=copy), result.proportions.to_numpy()
    for suffix, values, keep_estimate_inside in zip(INTERVAL_TABLES, bounds, (np.minimum, np.maximum), strict=True):
        write_table(
            target.adata,
            f"{key}_{suffix}",
            keep_estimate_inside(values, estimates, out=values),
            result.proportions.columns,
        )
    editable_record(target.adata, key)["intervals"] = {"level": level}
    return target.container if copy else None
