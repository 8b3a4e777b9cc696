"""AdRoit (Yang et al. 2021). Equation numbers are the paper's."""

from typing import Literal, get_args

import numpy as np
from scipy import sparse

from scadroit._blocks.block import share_moments
from scadroit._messages import option
from scadroit._methods._informative import informative_genes
from scadroit._methods._least_squares import LeastSquares
from scadroit._methods._method import Method, Model, NotApplicableError
from scadroit._model.problem import Problem
from scadroit._reference.reference import Statistics

Variability = Literal["auto", "mixtures", "donors", "bootstrap"]

_MIN_SAMPLES = 3


def specificity(cells: Statistics, genes: np.ndarray) -> np.ndarray:
    """Give the fitted mean over the fitted variance, in the type that expresses a gene most (Eq. 6 and 7)."""
    highest = cells.mean[:, genes].argmax(axis=0)
    return 1 / (1 + cells.dispersion[highest, genes].astype(np.float64) * cells.mean[highest, genes])


def reference_stability(cells: Statistics) -> np.ndarray:
    """Give the cross-sample weight of every gene as the reference alone tells it."""
    return _donor_stability(cells) if cells.n_donors > 1 else _bootstrap_stability(cells)


def _stability(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Invert the variance-to-mean ratio (Eq. 11), which a negative binomial never puts below 1."""
    return np.divide(mean, variance, out=np.ones(len(mean)), where=variance > mean)


def _donor_stability(cells: Statistics) -> np.ndarray:
    """Pool each donor's cells of a type, bring a type's pools to a common depth, and add the moments over types."""
    present = cells.donor_cells > 0
    n_pools = present.sum(axis=1, keepdims=True)
    depth = cells.donor_rna.sum(axis=1, keepdims=True) / n_pools
    scales = np.divide(depth, cells.donor_rna, out=np.zeros(present.shape), where=present)
    sums = cells.donor_sums
    squares = sparse.csr_array((sums.data**2, sums.indices, sums.indptr), sums.shape)
    # Pools count by their depth, so that a donor with three cells of a type adds no more noise than its share.
    pooled_mean = cells.mean * (cells.n_cells[:, None] / n_pools).astype(np.float32)
    degrees = np.maximum(n_pools - 1, 1)
    variance = (scales / degrees).astype(np.float32).ravel() @ squares - np.einsum(
        "k,kg,kg->g", (n_pools / degrees)[:, 0], pooled_mean, pooled_mean
    )
    return _stability(np.einsum("k,kg->g", (n_pools[:, 0] > 1).astype(np.float64), pooled_mean), variance)


def _bootstrap_stability(cells: Statistics) -> np.ndarray:
    """Give the limit of resampling each type's cells and pooling them, which needs no random draws."""
    return _stability(*(np.einsum("k,kg->g", cells.n_cells, values) for values in (cells.mean, cells.variance)))


def _choose_variability(problem: Problem, variability: Variability) -> Variability:
    n_samples, n_donors = len(problem.mixtures), problem.reference.n_donors
    if variability not in get_args(Variability):
        raise ValueError(f"variability={variability!r} is unknown. Choose from {get_args(Variability)}.")
    if variability == "mixtures" and n_samples < 2:
        raise NotApplicableError("variability='mixtures' needs two or more samples. Use variability='auto'.")
    if variability == "donors" and n_donors < 2:
        raise NotApplicableError(
            "variability='donors' needs two or more donors. Build the reference with "
            + option("sample_key")
            + ", or use variability='auto'."
        )
    if variability != "auto":
        return variability
    # Spots are no replicates: across them, the genes that vary most are those that tell types apart.
    if n_samples >= _MIN_SAMPLES and not problem.spatial and problem.deep:
        return "mixtures"
    return "donors" if n_donors > 1 else "bootstrap"


def fit(problem: Problem, *, variability: Variability = "auto", ridge: float = 1e-4) -> Model:
    """Learn the weights and the platform correction, and set up the loss of Eq. 15."""
    if not ridge >= 0:
        raise ValueError(f"ridge={ridge!r} is no strength of a penalty. Give a number of at least 0.")
    variability = _choose_variability(problem, variability)
    reference, genes, n_samples = problem.reference, informative_genes(problem), len(problem.mixtures)
    profiles = reference.mean[:, genes].T.astype(np.float64)

    depth = problem.depths.mean()
    share, squared_share = problem.mixtures.select(genes).sum(share_moments, problem.depths) / n_samples
    mean = share * depth
    if variability == "mixtures":
        stability = _stability(mean, (squared_share - share**2) * depth**2)
    elif variability == "bootstrap":
        stability = _bootstrap_stability(reference)[genes]
    else:
        stability = reference.stability[genes]
    weights = reference.specificity[genes] * stability

    # Eq. 12 and 13. The coarse fit carries the constant A, so the ratio has no units.
    predicted = profiles @ LeastSquares.build(profiles, weights, reference.cell_sizes).coefficients(mean)
    factors = np.log2(np.divide(mean, predicted, out=np.ones(len(genes)), where=predicted > 0) + 1)

    solve = LeastSquares.build(factors[:, None] * profiles, weights, reference.cell_sizes, ridge)
    return Model(genes, solve, weights, factors, {"variability": variability, "ridge": ridge})


METHOD = Method(fit, "rna")
