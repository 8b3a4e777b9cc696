"""From rows of labelled cells to their statistics, in one pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from scadroit._blocks.block import empty_block
from scadroit._blocks.rows import Rows
from scadroit._blocks.survey import ROW_SURVEY
from scadroit._blocks.threads import thread_map
from scadroit._reference.moments import COUNT_BITS, type_moments
from scadroit._reference.negative_binomial import fit_dispersions
from scadroit._reference.reference import STATISTICS, Statistics
from scadroit._reference.type_sums import BlockSums, TypeSums, zeros_for

_MOMENTS = ("mean", "variance", "residual_variance", "cpm", "detected", "log_mean", "log_variance")


def summarize(
    cells: Rows, types: np.ndarray, donors: np.ndarray, *, check: Callable[[np.ndarray], None], n_threads: int
) -> tuple[Statistics, np.ndarray]:
    """Give the statistics of cells with these integer codes, and the survey of each cell.

    Cells without counts are left out. `check` sees the survey before anything is derived from the sums.
    """
    n_types, n_donors = int(types.max()) + 1, int(donors.max()) + 1
    total = cells.sum(
        partial(BlockSums.of, n_donors), types, donors, np.arange(len(cells)), groups=types, description="Summing cells"
    )
    survey = np.empty(len(cells), ROW_SURVEY)
    for positions, records in total.surveys:
        survey[positions] = records
    check(survey)

    count_pairs = partial(np.bincount, types.astype(np.int64) * n_donors + donors, minlength=n_types * n_donors)
    donor_cells = count_pairs(weights=survey["total"] > 0).astype(np.int64).reshape(n_types, n_donors)
    donor_rna = count_pairs(weights=survey["total"]).reshape(n_types, n_donors)
    n_cells = np.maximum(donor_cells.sum(axis=1), 1)
    sizes = donor_rna.sum(axis=1) / n_cells
    size_variance = np.maximum(np.bincount(types, survey["total"] ** 2) / n_cells - sizes**2, 0)
    whole_numbers = not survey["fractional"].any()
    arrays = dict(zip(STATISTICS, np.empty((len(STATISTICS), n_types, cells.n_columns), np.float32), strict=True))

    def finish(code: int) -> sparse.csr_array:
        sums = total.types.pop(code, None) or TypeSums.of(
            empty_block(cells.n_columns), sizes[:0], donors[:0], n_donors, zeros_for(1, cells.n_columns)[0]
        )
        moments = type_moments(
            sums.scaled, sums.histogram, sums.powers, n_cells[code], sizes[code], size_variance[code]
        )
        for name, values in zip(_MOMENTS, moments, strict=True):
            arrays[name][code] = values
        arrays["dispersion"][code] = _dispersions(sums, n_cells[code], moments[0], moments[1], whole_numbers)
        return sums.donor_sums

    donor_sums = sparse.vstack(list(thread_map(finish, range(n_types), n_threads, "Fitting genes")), format="csr")
    per_type = {"donor_cells": donor_cells, "donor_rna": donor_rna, "size_variance": size_variance}
    return Statistics(**arrays, **per_type, donor_sums=donor_sums), survey


def _dispersions(
    sums: TypeSums, n_cells: int, mean: np.ndarray, variance: np.ndarray, whole_numbers: bool
) -> np.ndarray:
    if not whole_numbers:
        return np.divide(variance - mean, mean**2, out=np.zeros_like(mean), where=variance > mean)
    keys, cells = sums.large_histogram()
    indptr = np.append(0, np.cumsum(np.bincount(keys >> COUNT_BITS, minlength=len(mean))))
    return fit_dispersions(n_cells, mean, variance, sums.histogram, indptr, keys % (1 << COUNT_BITS), cells)
