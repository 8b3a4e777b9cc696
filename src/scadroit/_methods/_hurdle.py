"""A hurdle test of each type against all other cells, from the stored statistics."""

import numpy as np
from scipy import special

from scadroit._reference.reference import Statistics


def hurdle_pvalues(cells: Statistics, types: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Test each pair `types[i]`, `genes[i]` by a likelihood ratio with two parts, as MAST does.

    One part is binomial, for whether a gene is detected. The other is normal, for its log-normalised value where it
    is, and counts only if both groups detect the gene.
    """
    sizes = cells.n_cells[:, None].astype(np.float64)
    mean = cells.log_mean[:, genes].astype(np.float64)
    sums = np.broadcast_arrays(
        sizes, cells.detected[:, genes], sizes * mean, sizes * (cells.log_variance[:, genes] + mean**2)
    )
    inside, both = np.array([x[types, np.arange(len(genes))] for x in sums]), np.sum(sums, axis=1)
    outside = both - inside

    statistic = 2 * (_binomial_fit(inside) + _binomial_fit(outside) - _binomial_fit(both))
    within, total = _squared_deviations(inside) + _squared_deviations(outside), _squared_deviations(both)
    continuous = (inside[1] > 0) & (outside[1] > 0) & (both[1] > 2) & (within > 1e-5 * both[3])
    statistic += both[1] * np.log(np.divide(total, within, out=np.ones(len(genes)), where=continuous))
    return special.chdtrc(1 + continuous, np.maximum(statistic, 0))


def _binomial_fit(sums: np.ndarray) -> np.ndarray:
    n, detected = sums[:2]
    return special.xlogy(detected, detected / n) + special.xlogy(n - detected, 1 - detected / n)


def _squared_deviations(sums: np.ndarray) -> np.ndarray:
    _, detected, total, squares = sums
    return squares - total**2 / np.maximum(detected, 1)
