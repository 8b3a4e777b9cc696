"""Maximum-likelihood dispersion of the negative binomial, from histograms of counts.

With variance `m + a m²`, the likelihood of `n` counts peaks at the sample mean `m` and where

    sum over counts x of sum over j < x of j / (1 + a j)  =  n (a m - log(1 + a m)) / a²

which has one root if the sample variance exceeds the mean. Otherwise the fit is Poisson, `a = 0`.
"""

import numpy as np

from scadroit._blocks.jit import kernel
from scadroit._reference.moments import MAX_BINNED

_TOLERANCE = 1e-5  # of the last secant step; the error left after it is far smaller


@kernel
def _digamma_less_log(x: float) -> float:
    # The asymptotic series: exact to 1e-9 from MAX_BINNED upwards.
    square = 1 / (x * x)
    return -0.5 / x - square * (1 / 12 - square * (1 / 120 - square / 252))


@kernel
def fit_dispersions(
    n_cells: int,
    means: np.ndarray,
    variances: np.ndarray,
    histogram: np.ndarray,
    large_indptr: np.ndarray,
    large_counts: np.ndarray,
    large_cells: np.ndarray,
) -> np.ndarray:
    """Fit every gene. The `large_*` arrays are the CSR histogram of the counts above `MAX_BINNED`."""
    dispersions = np.zeros(len(means))
    exceeding = np.empty(MAX_BINNED)
    for gene in range(len(means)):
        mean, variance = means[gene], variances[gene]
        if variance <= mean * (1 + 1e-9):
            continue
        cells = 0.0
        for p in range(large_indptr[gene], large_indptr[gene + 1]):
            cells += large_cells[p]
        for j in range(MAX_BINNED - 1, -1, -1):
            cells += histogram[gene, j]
            exceeding[j] = cells

        # Secant steps on (right side / left side - 1), from 0 and the moment estimate, kept inside a bracket.
        low, high = 0.0, np.inf
        previous, previous_gap = 0.0, mean * mean / (variance - mean + mean * mean) - 1
        guess = (variance - mean) / (mean * mean)
        for _ in range(100):
            size, left = 1 / guess, 0.0
            for j in range(MAX_BINNED):
                left += exceeding[j] * j / (1 + guess * j)
            for p in range(large_indptr[gene], large_indptr[gene + 1]):
                beyond = large_counts[p] - MAX_BINNED
                harmonic = np.log1p(beyond / (MAX_BINNED + size))
                harmonic += _digamma_less_log(large_counts[p] + size) - _digamma_less_log(MAX_BINNED + size)
                left += large_cells[p] * size * (beyond - size * harmonic)
            gap = n_cells * (guess * mean - np.log1p(guess * mean)) * size * size / left - 1
            if gap < 0:
                low = guess
            else:
                high = guess
            proposal = guess - gap * (guess - previous) / (gap - previous_gap)
            if not (proposal > 0 and low <= proposal <= high and proposal < np.inf):
                proposal = 2 * low if high == np.inf else (low + high) / 2
            previous, previous_gap, guess = guess, gap, proposal
            if abs(guess - previous) <= _TOLERANCE * guess:
                break
        dispersions[gene] = guess
    return dispersions
