from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike

import numpy as np
import pandas as pd

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container, prepare_to_write
from scadroit._storage.models import model_lost
from scadroit._storage.results import (
    DEFAULT_KEY,
    INTERVAL_TABLES,
    clear_tables,
    editable_record,
    read_result,
    write_table,
)
from scadroit.tl._known_samples import read_known
from scadroit.tl._type_scales import learn_scales


@shared_docs
def calibrate(
    data: Container,
    known: pd.DataFrame | str | PathLike[str],
    *,
    groups: Mapping[str, Sequence[str]] | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    copy: bool = False,
) -> Container | None:
    """Correct a whole cohort from a few samples of measured composition.

    Across platforms, most of the error is one scale factor for each type. These factors are learned, shrunk towards
    1, and applied to every row. Calibrating again starts from the uncalibrated fit.

    Parameters
    ----------
    data
        An object that :func:`deconvolve` has written to.
    known
        Measured compositions, such as from flow cytometry, or the path of a sheet of them: a row for each sample, by
        name, and a column for each measured type. Only the ratios within a row are used, so fractions, percentages and
        counts all work, and some types may be missing or NaN. A single column must hold fractions of all cells. Letter
        case and spaces in names do not matter, and samples that `data` lacks are ignored.
    groups
        Types that were measured together as one column, as in `{"T cells": ["CD4 T", "CD8 T"]}`. They share a factor.
    key: {key}
    mod: {mod}
    copy: {copy}

    Returns
    -------
    `None`, or the copy. With the default key, these slots are written:

    `.obsm["proportions"]`
        The corrected proportions.
    `.obsm["proportions_uncalibrated"]`
        Those of the fit.
    `.uns["proportions"]["calibration"]`
        The factors, their uncertainty, and the names of the known samples.

    Intervals are deleted. Run :func:`intervals` again to get those of the corrected proportions.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> before = sa.metrics.evaluate(bulk)["rmse"]
    >>> sa.tl.calibrate(bulk, bulk.obsm["truth"].iloc[:3])
    >>> bool(sa.metrics.evaluate(bulk)["rmse"] < before)
    True
    """
    result = read_result(data, key, mod)
    if "model" not in result.record:
        raise model_lost(key)
    if not copy:
        prepare_to_write(result.target.adata)
    rows, values, in_group = read_known(result, known, groups or {})
    uncalibrated, types = result.uncalibrated.to_numpy(copy=True), result.proportions.columns
    factors, variances = learn_scales(np.nan_to_num(uncalibrated[rows]), values, in_group)
    corrected = uncalibrated * factors
    corrected /= np.nansum(corrected, axis=1, keepdims=True)  # joined results may each lack some types

    target = result.target.for_writing(copy=copy)
    write_table(target.adata, f"{key}_uncalibrated", uncalibrated, types)
    write_table(target.adata, key, corrected, types)
    clear_tables(target.adata, key, INTERVAL_TABLES)
    record = editable_record(target.adata, key)
    record.pop("intervals", None)
    samples = result.proportions.index[rows].to_numpy(dtype=object)
    record["calibration"] = {"factors": factors, "scale_variances": variances, "samples": samples}
    return target.container if copy else None
