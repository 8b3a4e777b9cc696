"""Let genes of like expression borrow from each other's variances (Smyth 2004)."""

import numpy as np
from scipy import special

_GENES_PER_BIN = 200
_MAX_PRIOR_DEGREES = 12.0  # with few replicates, genes can seem more alike than they are


def moderate(variances: np.ndarray, degrees: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the posterior variances and their degrees of freedom, under a scaled inverse chi-squared prior.

    The prior's centre follows the genes' `levels`, and its width is what sampling leaves unexplained.
    """
    logs = np.log(np.maximum(variances, 1e-3 * np.median(variances) + 1e-12)) - _log_bias(degrees)
    bins = np.array_split(np.argsort(levels), np.clip(len(levels) // _GENES_PER_BIN, 1, 10))
    trend = np.interp(levels, [levels[genes].mean() for genes in bins], [logs[genes].mean() for genes in bins])
    excess = np.mean((logs - trend) ** 2 - special.polygamma(1, degrees / 2))
    grid = np.geomspace(_MAX_PRIOR_DEGREES, 0.1, 200)
    prior = np.interp(excess, special.polygamma(1, grid / 2), grid)
    centres = np.exp(trend + _log_bias(prior))
    # Where far more genes are this noisy than the prior allows, they keep their own variance (Phipson et al. 2016).
    tails = special.fdtrc(degrees, prior, variances / centres)
    prior = prior * np.minimum(2 * tails * len(tails) / (tails.argsort().argsort() + 1), 1)
    return (prior * centres + degrees * variances) / (prior + degrees), prior + degrees


def _log_bias(degrees: np.ndarray) -> np.ndarray:
    """Give the mean of the log of a chi-squared variable over its degrees of freedom."""
    return special.digamma(degrees / 2) - np.log(degrees / 2)
