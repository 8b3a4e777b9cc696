"""CSCD, covariance-based single-cell decomposition: Bisque with marker genes and a multivariate transformation."""

import numpy as np

from scadroit._blocks.block import as_dense
from scadroit._messages import option, warn
from scadroit._methods._centring import (
    MILLION,
    centred_model,
    cpm_profiles,
    donor_fractions,
    expressed,
    require_samples,
)
from scadroit._methods._hurdle import hurdle_pvalues
from scadroit._methods._method import Method, Model, NotApplicableError
from scadroit._methods._shrinkage import ShrunkCovariance
from scadroit._model.problem import Problem
from scadroit._reference.reference import Statistics

MAX_VALUES = 50_000_000  # samples times genes, which are held at once as float64
_MIN_SAMPLES = 3  # the shrunk covariance of two has no inverse
_MIN_CELLS = 3
_P_VALUE = 0.01


def markers(cells: Statistics, genes: np.ndarray, min_difference: float) -> np.ndarray:
    """Mask, types by `genes`, the genes that mark that type and no other."""
    sizes, detected = cells.n_cells[:, None], cells.detected[:, genes].astype(np.float64)
    difference = detected / sizes - (detected.sum(axis=0) - detected) / (sizes.sum() - sizes)
    marks = (difference >= min_difference - 1e-12) & (sizes >= _MIN_CELLS)
    types, columns = np.nonzero(marks)
    marks[types, columns] = hurdle_pvalues(cells, types, genes[columns]) < _P_VALUE
    return marks & (marks.sum(axis=0) == 1)


def _choose_genes(problem: Problem, min_difference: float) -> np.ndarray:
    genes, types = problem.genes[expressed(problem)], problem.reference.types
    if problem.genes_given:
        return genes
    marks = markers(problem.reference, genes, min_difference)
    remedy = (
        f"Lower options={{'min_detection_difference': {min_difference}}}, or pass your own markers as "
        + option("genes")
        + "."
    )
    if marks.sum() < len(types):
        raise NotApplicableError(f"CSCD's rule finds {marks.sum()} marker genes for {len(types)} cell types. {remedy}")
    if len(unmarked := types[~marks.any(axis=1)]):
        warn(f"CSCD's rule finds no marker gene of {', '.join(unmarked)}, so their shares are unreliable. {remedy}")
    return genes[marks.any(axis=0)]


def _cohort_cpm(problem: Problem, genes: np.ndarray) -> np.ndarray:
    if len(problem.mixtures) * len(genes) > MAX_VALUES:
        raise NotApplicableError(
            f"CSCD holds all samples at once, and {len(problem.mixtures):,} samples by {len(genes):,} genes "
            f"exceed its limit of {MAX_VALUES:,} values. Pass fewer " + option("genes") + ", or use the default method."
        )
    values = problem.mixtures.select(genes).stack(as_dense, description="Reading")
    totals = values.sum(axis=1, keepdims=True)
    if not totals.all():
        values, totals = values[totals[:, 0] > 0], totals[totals[:, 0] > 0]
    values *= MILLION / totals
    return values


def fit(problem: Problem, *, min_detection_difference: float = 0.5) -> Model:
    """Learn both shrunk covariances, for the transformation of the paper's Eq. 2."""
    if not 0 <= min_detection_difference <= 1:
        raise ValueError(f"min_detection_difference={min_detection_difference!r} must be a share from 0 to 1.")
    fractions = donor_fractions("CSCD", problem)
    require_samples("CSCD", len(problem.mixtures), _MIN_SAMPLES)
    genes = _choose_genes(problem, min_detection_difference)
    profiles, cpm = cpm_profiles(problem, genes), _cohort_cpm(problem, genes)
    require_samples("CSCD", len(cpm), _MIN_SAMPLES)
    mean = cpm.mean(axis=0)
    cpm -= mean
    cohort = ShrunkCovariance.fit(cpm)
    if not cohort.invertible or cohort.eigenvalues[-1] < 1e-12 * mean @ mean:
        raise NotApplicableError(
            f"CSCD needs at least {_MIN_SAMPLES} samples that differ, but these are copies. Use the default method."
        )
    donors = ShrunkCovariance.fit((fractions - fractions.mean(axis=0)) @ profiles.T)
    params: dict[str, object] = {
        "min_detection_difference": min_detection_difference,
        "cohort_shrinkage": cohort.shrinkage,
        "donor_shrinkage": donors.shrinkage,
    }
    return centred_model(
        genes, profiles, fractions, mean, lambda x: cohort.power_times(-0.5, donors.power_times(0.5, x)), params
    )


METHOD = Method(fit, "cells")
