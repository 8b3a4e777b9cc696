"""From rows of labelled cells to their statistics, in one pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from scadroit._core.reference import STATISTICS, Statistics
from scadroit._core.rows import Rows
from scadroit._core.threads import thread_map
from scadroit._kernels import moments
from scadroit._kernels.blocks import Block, take_columns, take_rows
from scadroit._kernels.negative_binomial import fit_dispersions
from scadroit._kernels.survey import ROW_SURVEY, survey_rows

_MAX_COUNT = np.iinfo(np.int32).max


@dataclass(frozen=True)
class _TypeSums:
    sums: np.ndarray
    histogram: np.ndarray
    large_histogram: sparse.csr_array
    donor_sums: sparse.csr_array

    def __add__(self, other: _TypeSums) -> _TypeSums:
        return _TypeSums(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class _BlockSums:
    """Holds only the types that occur, so that blocks of one type are small and join without a copy."""

    types: dict[int, _TypeSums]
    surveys: list[tuple[np.ndarray, np.ndarray]]

    def __add__(self, other: _BlockSums) -> _BlockSums:
        both = {code: self.types[code] + other.types[code] for code in self.types.keys() & other.types.keys()}
        return _BlockSums(self.types | other.types | both, self.surveys + other.surveys)


def summarize(
    cells: Rows, types: np.ndarray, donors: np.ndarray, *, check: Callable[[np.ndarray], None], n_threads: int
) -> tuple[Statistics, np.ndarray]:
    """Give the statistics of cells with these integer codes, and the survey of each cell.

    Cells without counts are left out. `check` sees the survey before anything is derived from the sums.
    """
    n_types, n_donors = int(types.max()) + 1, int(donors.max()) + 1
    total = cells.sum(
        partial(_sum_block, n_donors), types, donors, np.arange(len(cells)), groups=types, description="Summing cells"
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
    arrays = {name: np.empty((n_types, cells.n_columns), np.float32) for name in STATISTICS}

    def finish(code: int) -> sparse.csr_array:
        sums = total.types.pop(code, None) or _no_sums(cells.n_columns, n_donors)
        for name, values in _statistics(sums, n_cells[code], sizes[code], size_variance[code], whole_numbers).items():
            arrays[name][code] = values
        return sums.donor_sums

    donor_sums = sparse.vstack(list(thread_map(finish, range(n_types), n_threads, "Fitting genes")), format="csr")
    per_type = {"donor_cells": donor_cells, "donor_rna": donor_rna, "size_variance": size_variance}
    return Statistics(**arrays, **per_type, donor_sums=donor_sums), survey


def _sum_block(n_donors: int, block: Block, types: np.ndarray, donors: np.ndarray, positions: np.ndarray) -> _BlockSums:
    survey = survey_rows(block)
    if survey["unordered"].any():
        block = take_columns(block, np.arange(block.n_columns, dtype=np.int32), block.n_columns, np.ones(len(types)))
    usable = np.isfinite(survey["total"]) & (survey["total"] > 0) & (survey["negative"] == 0)
    sums = {}
    for code in np.unique(types[usable]):
        rows = np.flatnonzero(usable & (types == code))
        sums[int(code)] = _sum_type(take_rows(block, rows), survey["total"][rows], donors[rows], n_donors)
    return _BlockSums(sums, [(positions, survey)])


def _sum_type(block: Block, totals: np.ndarray, donors: np.ndarray, n_donors: int) -> _TypeSums:
    n_genes = block.n_columns
    sums, histogram = np.zeros((n_genes, moments.N_SUMS)), np.zeros((n_genes, moments.MAX_BINNED), np.int32)
    raw_so_far, row_lengths = np.zeros(n_genes), np.zeros(n_donors + 1, np.int32)
    large, increases = [], []
    for donor in np.unique(donors):
        rows = np.flatnonzero(donors == donor)
        large.append(moments.accumulate(take_rows(block, rows), totals[rows], sums, histogram))
        increases.append(moments.raw_increase(sums, raw_so_far))
        row_lengths[donor + 1] = len(increases[-1][0])
    large_genes, large_counts = map(np.concatenate, zip(*large, strict=True))
    genes, increase = map(np.concatenate, zip(*increases, strict=True))
    return _TypeSums(
        sums,
        histogram,
        sparse.csr_array((np.ones(len(large_genes), np.int32), (large_genes, large_counts)), (n_genes, _MAX_COUNT)),
        sparse.csr_array((increase, genes, np.cumsum(row_lengths, dtype=np.int32)), (n_donors, n_genes)),
    )


def _no_sums(n_genes: int, n_donors: int) -> _TypeSums:
    return _TypeSums(
        np.zeros((n_genes, moments.N_SUMS)),
        np.zeros((n_genes, moments.MAX_BINNED), np.int32),
        sparse.csr_array((n_genes, _MAX_COUNT), dtype=np.int32),
        sparse.csr_array((n_donors, n_genes), dtype=np.float32),
    )


def _statistics(
    sums: _TypeSums, n_cells: int, size: float, size_variance: float, whole_numbers: bool
) -> dict[str, np.ndarray]:
    means = np.divide(sums.sums.T, n_cells, order="C")
    mean, log_mean = means[moments.RAW], means[moments.LOG]
    variance = np.maximum(means[moments.RAW_SQUARED] - mean**2, 0)
    if whole_numbers:
        large = sums.large_histogram
        dispersion = fit_dispersions(n_cells, mean, variance, sums.histogram, large.indptr, large.indices, large.data)
    else:
        dispersion = np.divide(variance - mean, mean**2, out=np.zeros_like(mean), where=variance > mean)
    share = mean / (size or 1)
    covariance = means[moments.RAW_TIMES_TOTAL] - mean * size
    return {
        "mean": mean,
        "variance": variance,
        "residual_variance": np.maximum(variance - share * (2 * covariance - share * size_variance), 0),
        "dispersion": dispersion,
        "cpm": means[moments.SHARE] * 1e6,
        "detected": sums.sums[:, moments.DETECTED],
        "log_mean": log_mean,
        "log_variance": np.maximum(means[moments.LOG_SQUARED] - log_mean**2, 0),
    }
