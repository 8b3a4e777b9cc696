"""From rows of labelled cells to their statistics, in one pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from scadroit._blocks.block import Block, empty_block, take_columns
from scadroit._blocks.rows import Rows
from scadroit._blocks.survey import ROW_SURVEY, survey_rows
from scadroit._blocks.threads import thread_map
from scadroit._reference.moments import type_moments
from scadroit._reference.negative_binomial import fit_dispersions, moment_dispersions
from scadroit._reference.reference import PER_TYPE, STATISTICS, Statistics
from scadroit._reference.type_sums import BlockSums, TypeSums, zeros_for


@dataclass(frozen=True)
class Correction:
    """What is done to the cells before they are summed."""

    scales: np.ndarray
    """A factor for each cell."""
    coverage: np.ndarray
    """The share of each cell's RNA that its row lists."""
    batches: np.ndarray | None = None
    """Each cell's row of `factors`."""
    factors: np.ndarray | None = None
    """Batches by genes."""
    measured: np.ndarray | None = None
    """The share of a type's cells in which a gene was measured, types by genes."""


def summarize(
    cells: Rows,
    types: np.ndarray,
    donors: np.ndarray,
    n_donors: int,
    correction: Correction | None = None,
    *,
    check: Callable[[np.ndarray], None] | None = None,
    n_threads: int,
) -> tuple[Statistics, np.ndarray]:
    """Give the statistics of cells with these integer codes, and the survey of each cell.

    Cells without counts are left out. `check` sees the survey before anything is derived from the sums.
    """
    n_types = int(types.max()) + 1
    labels = types, donors, np.arange(len(cells))
    if correction is None:
        total = cells.sum(partial(_sum_block, n_donors), *labels, groups=types, description="Summing cells")
    else:
        per_cell = correction.scales, correction.coverage, donors if correction.batches is None else correction.batches
        task = partial(_sum_corrected_block, n_donors, correction.factors)
        total = cells.sum(task, *per_cell, *labels, groups=types, description="Summing corrected cells")
    survey = np.empty(len(cells), ROW_SURVEY)
    for positions, records in total.surveys:
        survey[positions] = records
    if check is not None:
        check(survey)

    count_pairs = partial(np.bincount, types.astype(np.int64) * n_donors + donors, minlength=n_types * n_donors)
    donor_cells = count_pairs(weights=survey["total"] > 0).astype(np.int64).reshape(n_types, n_donors)
    donor_rna = count_pairs(weights=survey["total"]).reshape(n_types, n_donors)
    n_cells = np.maximum(donor_cells.sum(axis=1), 1)
    sizes = donor_rna.sum(axis=1) / n_cells
    size_variance = np.maximum(np.bincount(types, survey["total"] ** 2) / n_cells - sizes**2, 0)
    measured = None if correction is None else correction.measured
    whole_numbers = (np.bincount(types, survey["fractional"]) == 0) & (measured is None)
    arrays = dict(zip(STATISTICS, np.empty((len(STATISTICS), n_types, cells.n_columns), np.float32), strict=True))

    def finish(code: int) -> sparse.csr_array:
        sums = total.types.pop(code, None) or TypeSums.of(
            empty_block(cells.n_columns), sizes[:0], donors[:0], n_donors, zeros_for(1, cells.n_columns)[0]
        )
        n = n_cells[code]
        per_cell = 1 / n if measured is None else 1 / (n * measured[code])
        found = type_moments(sums.scaled, sums.histogram, sums.powers, per_cell, n, sizes[code], size_variance[code])
        if whole_numbers[code]:
            fitted = fit_dispersions(n, found["mean"], found["variance"], sums.histogram, *sums.large_histogram())
        else:
            fitted = moment_dispersions(found["mean"], found["variance"])
        for name, values in (found | {"dispersion": fitted}).items():
            arrays[name][code] = values
        return sums.donor_sums

    donor_sums = sparse.vstack(list(thread_map(finish, range(n_types), n_threads, "Fitting genes")), format="csr")
    per_type = {"donor_cells": donor_cells, "donor_rna": donor_rna, "size_variance": size_variance}
    return Statistics(**arrays, **per_type, donor_sums=donor_sums, molecules=donor_rna.sum(axis=1)), survey


def summarize_again(
    found: Statistics, cells: Rows, types: np.ndarray, donors: np.ndarray, correction: Correction, *, n_threads: int
) -> Statistics:
    """Apply factors for single cells, by summing again only the types that they change."""
    changed = np.bincount(types, (correction.scales != 1) | (correction.coverage != 1)) > 0
    if not changed.any():
        return found
    chosen, (n_types, n_donors) = changed[types], found.donor_cells.shape
    correction = Correction(correction.scales[chosen], correction.coverage[chosen])
    codes = np.cumsum(changed) - 1
    again = summarize(
        cells.take(chosen), codes[types[chosen]], donors[chosen], n_donors, correction, n_threads=n_threads
    )[0]
    order = np.where(changed, n_types + codes, np.arange(n_types))
    rows = (order[:, None] * n_donors + np.arange(n_donors)).ravel()
    return Statistics(
        **{name: np.concatenate([getattr(found, name), getattr(again, name)])[order] for name in PER_TYPE},
        donor_sums=sparse.vstack([found.donor_sums, again.donor_sums], format="csr")[rows],
    )


def _sum_block(n_donors: int, block: Block, *labels: np.ndarray) -> BlockSums:
    return BlockSums.of(n_donors, block, survey_rows(block), *labels)


def _sum_corrected_block(
    n_donors: int,
    factors: np.ndarray | None,
    block: Block,
    scales: np.ndarray,
    coverage: np.ndarray,
    batches: np.ndarray,
    *labels: np.ndarray,
) -> BlockSums:
    block = take_columns(block, np.arange(block.n_columns, dtype=np.int32), block.n_columns, scales)
    whole = np.rint(block.data)
    np.copyto(block.data, whole, where=np.abs(block.data - whole) < 1e-6 * whole)  # counts stay counts
    if factors is not None:
        block.data[:] *= factors[np.repeat(batches, block.ends - block.starts), block.indices]
    survey = survey_rows(block, steps=False)
    survey["total"] /= coverage
    return BlockSums.of(n_donors, block, survey, *labels)
