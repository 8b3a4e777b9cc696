from __future__ import annotations

import numpy as np

from scadroit._blocks.threads import thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container, prepare_to_write
from scadroit._model.count_model import CountModel
from scadroit._model.intervals import Bounds, scale_variances
from scadroit._model.settings import Settings
from scadroit._storage.models import FittedMixtures, read_fit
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

    Intervals cover counting noise, the few cells behind a spot, the split between look-alike types, the reference's
    sampling and donors, and the platform effect. Most of that is shared by all rows, so it does not average out over a
    cohort, and differences between rows are more certain than the intervals suggest.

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
    bounds = np.full((2, *result.proportions.shape), np.nan)
    for positions, rows, model in fit.libraries(of_parts=True):
        compute = _bounds(fit, model, fit.library_codes[positions[0]], level, Settings())
        per_row = fit.part_rna[positions], fit.unexplained[positions], fit.depths[positions]
        bounds[:, rows.index] = rows.stack(compute, *per_row, description="Intervals").transpose(1, 0, 2)

    target = result.target.for_writing(copy=copy)
    for suffix, values in zip(INTERVAL_TABLES, bounds, strict=True):
        write_table(target.adata, f"{key}_{suffix}", values, result.proportions.columns)
    editable_record(target.adata, key)["intervals"] = {"level": level}
    return target.container if copy else None


def _bounds(fit: FittedMixtures, model: CountModel, library: int, level: float, settings: Settings) -> Bounds:
    record, calibration = fit.record, fit.result.record.get("calibration")
    to_fractions, splits = record["part_factors"] / record["to_rna"][library], record["split_variances"][library]
    of_cells = record["cell_size_cv"] ** 2 / record["n_cells"]
    variances = scale_variances(
        record["scale_variances"][library], model.platform_variance, of_cells, record["donor_size_cv"], settings
    )
    if calibration:
        to_fractions *= calibration["factors"][record["groups"]]
        variances = np.minimum(variances, calibration["scale_variances"])
    cell_variances = (fit.result.record["params"]["fractions"] == "cells") * np.log1p(record["cell_size_cv"] ** 2)
    cell_sizes = record["n_molecules"] / record["n_cells"]
    return Bounds(model, record["groups"], to_fractions, splits, variances, cell_variances, cell_sizes, level, settings)
