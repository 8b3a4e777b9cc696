"""What Bisque and CSCD share: they move a cohort onto the reference's donors, and fit it on the simplex."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from scadroit._blocks.block import Block, row_products
from scadroit._messages import option
from scadroit._methods._method import Model, NotApplicableError
from scadroit._methods._simplex import solve_simplex
from scadroit._model.problem import Problem

MILLION = 1e6
_P_VALUE = 1e-3


@dataclass(frozen=True)
class SimplexFit:
    """Fits an affine function of each row's CPM, in an orthonormal basis of the types' profiles."""

    profiles: np.ndarray
    projection: np.ndarray
    """Genes by basis vectors, and a last column of ones that gives each row's total."""
    offset: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        """Give each row's fractions of cells, at any scale."""
        products = row_products(block, self.projection)
        targets = self.offset + MILLION * products[:, :-1] / np.maximum(products[:, -1:], 1e-300)
        return solve_simplex(self.profiles.T @ self.profiles, targets @ self.profiles, (targets**2).sum(axis=1))


def require_samples(method: str, n_samples: int, least: int) -> None:
    """Refuse a cohort that is too small to have a spread."""
    if n_samples < least:
        raise NotApplicableError(
            f"{method} learns from the spread of a cohort, so it needs at least {least} samples with counts (in each "
            f"library), not {n_samples}. Add samples, or use the default method."
        )


def donor_fractions(method: str, problem: Problem) -> np.ndarray:
    """Give the fractions of cells, donors by types."""
    cells = problem.reference.donor_cells.T
    cells = cells[cells.any(axis=1)]
    if len(cells) < 2:
        raise NotApplicableError(
            f"{method} needs a reference with at least two donors, and this one has one. Build it with "
            + option("sample_key")
            + " from several donors, or use the default method."
        )
    # Pearson's test: donors that differ only as random draws of cells do have no spread to move a cohort onto.
    expected = cells.sum(axis=1, keepdims=True) * cells.sum(axis=0) / cells.sum()
    statistic, degrees = ((cells - expected) ** 2 / expected).sum(), (len(cells) - 1) * (cells.shape[1] - 1)
    if statistic < max(special.chdtri(degrees, _P_VALUE), 1.5 * degrees):
        raise NotApplicableError(
            f"{method} needs donors that differ in composition, but the reference's {len(cells):,} differ no more than "
            "barcodes, cells split at random or balanced subsamples do, so every sample would get the same answer. "
            "Name real donors with " + option("sample_key") + ", or use the default method."
        )
    return cells / cells.sum(axis=1, keepdims=True)


def cpm_profiles(problem: Problem, genes: np.ndarray) -> np.ndarray:
    """Give the types' mean CPM, genes by types, rescaled to a million over these genes."""
    profiles = problem.reference.cpm[:, genes].T.astype(np.float64)
    return profiles * MILLION / np.maximum(profiles.sum(axis=0), 1e-300)


def expressed(problem: Problem) -> np.ndarray:
    """Mask those of `problem.genes` that vary among the cells and have counts in the mixtures."""
    reference, genes = problem.reference, problem.genes
    varies = reference.variance.any(axis=0) | (np.ptp(reference.mean, axis=0) > 0)
    return varies[genes] & (problem.gene_totals[genes] > 0)


def centred_model(
    genes: np.ndarray,
    profiles: np.ndarray,
    fractions: np.ndarray,
    cohort_mean: np.ndarray,
    transposed_map: Callable[[np.ndarray], np.ndarray],
    params: dict[str, object],
) -> Model:
    """Fit `donors' mean + sqrt(J / (J + 1)) * T @ (x - cohort_mean)`, where `transposed_map` multiplies by `T.T`."""
    n_donors, donor_mean = len(fractions), profiles @ fractions.mean(axis=0)
    basis, reduced = np.linalg.qr(profiles)
    projection = np.sqrt(n_donors / (n_donors + 1)) * transposed_map(basis)
    ones = np.ones(len(genes))
    with_totals = np.ascontiguousarray(np.column_stack([projection, ones]))
    solve = SimplexFit(reduced, with_totals, donor_mean @ basis - cohort_mean @ projection)
    return Model(genes, solve, ones, cohort_mean / donor_mean, params | {"n_donors": n_donors})
