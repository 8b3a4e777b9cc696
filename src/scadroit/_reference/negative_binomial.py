"""Maximum-likelihood dispersion of the negative binomial, from histograms of counts.

With variance `m + a m²`, the likelihood of `n` counts peaks at the sample mean `m` and where

    sum over counts x of sum over j < x of j / (1 + a j)  =  n (a m - log(1 + a m)) / a²

which has one root if the sample variance exceeds the mean. Otherwise the fit is Poisson, `a = 0`.
"""

import math

import numpy as np

from scadroit._blocks.jit import in_place
from scadroit._reference.moments import COUNT_BITS, MAX_BINNED

_TOLERANCE = 1e-5  # of the last secant step; the error left after it is far smaller


def moment_dispersions(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Give the estimate that needs no whole numbers."""
    return np.where(variance > mean * (1 + 1e-9), (variance - mean) / (mean * mean + 1e-300), 0)


def fit_dispersions(
    n_cells: int, mean: np.ndarray, variance: np.ndarray, histogram: np.ndarray, keys: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Fit every gene. `keys` and `cells` are the histogram of the counts above `MAX_BINNED`."""
    dispersions, ends = (
        moment_dispersions(mean, variance),
        np.bincount(keys >> COUNT_BITS, minlength=len(mean)).cumsum(),
    )
    _refine(dispersions, float(n_cells), mean, histogram, ends, keys % (1 << COUNT_BITS), cells)
    return dispersions


@in_place
def _refine(
    dispersions: np.ndarray,
    n_cells: float,
    means: np.ndarray,
    histogram: np.ndarray,
    ends: np.ndarray,
    large_counts: np.ndarray,
    large_cells: np.ndarray,
) -> None:
    """Take secant steps on (right side / left side - 1), from 0 and the moment estimate, inside a bracket."""
    end = 0
    for gene in range(len(means)):
        start, end, mean, guess = end, ends[gene], means[gene], dispersions[gene]
        low, high, previous, previous_gap, n_steps = 0.0, 1e300, 0.0, 1 / (1 + guess) - 1, 0
        while math.fabs(guess - previous) > _TOLERANCE * guess and n_steps < 100:
            size, left, exceeding = 1 / guess, 0.0, 0.0
            near = 1 / (MAX_BINNED + size)
            for p in range(start, end):
                beyond, far = large_counts[p] - MAX_BINNED, 1 / (large_counts[p] + size)
                # A difference of digammas by their asymptotic series, which is exact to 1e-9 from MAX_BINNED upwards.
                a, b = near * near, far * far
                harmonic = math.log1p(beyond * near) + (near - far) / 2 + (a - b) / 12 - (a * a - b * b) / 120
                left += large_cells[p] * (beyond - size * (harmonic + (a * a * a - b * b * b) / 252))
                exceeding += large_cells[p]
            for j in range(MAX_BINNED - 1, 0, -1):
                exceeding += histogram[gene, j]
                left += exceeding * j / (size + j)
            gap = n_cells * (guess * mean - math.log1p(guess * mean)) * size / left - 1
            if gap < 0:
                low = guess
            else:
                high = guess
            proposal = guess - gap * (guess - previous) / (gap - previous_gap)
            if not (proposal > 0 and low <= proposal <= high):
                proposal = 2 * low if high == 1e300 else (low + high) / 2
            previous, previous_gap, guess, n_steps = guess, gap, proposal, n_steps + 1
        dispersions[gene] = guess
