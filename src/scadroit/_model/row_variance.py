"""What a row's likelihood makes of each gene and each type, before any row is seen."""

from __future__ import annotations

import numpy as np

from scadroit._model.problem import Problem
from scadroit._model.row_fit import RowModel
from scadroit._model.settings import Settings


def row_model(
    problem: Problem,
    shares: np.ndarray,
    dispersions: np.ndarray,
    cohort: np.ndarray,
    inflation: np.ndarray,
    settings: Settings,
) -> RowModel:
    """Set each gene's variance from counting, from differences between cells, and from errors in the profiles."""
    typical_share = cohort @ shares**2 / (cohort @ shares)
    counts_per_cell = settings.default_cell_counts
    if problem.reference.unit == "counts":
        counts_per_cell = min(problem.depth, settings.captured_share * problem.reference.cell_sizes.mean())
    linear, quadratic = (
        (1 + dispersions * typical_share * counts_per_cell) * inflation,
        settings.profile_cv**2 * inflation,
    )
    if not problem.deep:
        linear, quadratic = linear + quadratic * typical_share * problem.depth / 2, 0 * quadratic
    shares, linear, quadratic = (np.ascontiguousarray(values, np.float32) for values in (shares, linear, quadratic))
    return RowModel(shares, linear, quadratic, settings.pseudocount, problem.deep)


def variance_inflation(log_folds: np.ndarray, technical: np.ndarray, distrust: float, settings: Settings) -> np.ndarray:
    """Trust a gene only as far as its differences between types carry across platforms."""
    inflation = 1 + settings.small_fold_inflation * distrust / (log_folds**2 + settings.small_fold)
    return (inflation * (1 + settings.technical_inflation * distrust * technical)).astype(np.float32)


def surcharges(
    strengths: np.ndarray, cell_sizes: np.ndarray, platform_variance: float, settings: Settings
) -> np.ndarray:
    """Where the genes hold few markers, small cells soak up any excess. Prefer the explanation of fewer cells."""
    n_cells = np.minimum(cell_sizes.mean() / cell_sizes, settings.surcharge_limit)
    foreign = platform_variance / (platform_variance + settings.surcharge_variance)
    return settings.surcharge * foreign * n_cells / (1 + (np.median(strengths) / settings.surcharge_strength) ** 6)
