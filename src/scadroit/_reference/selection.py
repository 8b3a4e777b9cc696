"""AdRoit's two ways to choose informative genes, from the stored statistics."""

from typing import Literal

import numpy as np
from scipy import special

from scadroit._reference.reference import Statistics

type Selection = Literal["markers", "variable"]

_MARKERS_PER_TYPE = 200
_MIN_MARKERS_PER_TYPE = 10
_MAX_TYPES_PER_MARKER = 5
_P_VALUE = 0.01
_N_VARIABLE = 2000


def top(scores: np.ndarray, n: int) -> np.ndarray:
    """Mask the `n` highest positive scores. Ties all enter, so that the order of genes does not matter."""
    positive = scores[scores > 0]
    return scores > 0 if len(positive) <= n else scores >= np.partition(positive, -n)[-n]


def select_genes(cells: Statistics, allowed: np.ndarray, selection: Selection) -> np.ndarray:
    """Mask the informative genes among those that the mask `allowed` lets through."""
    return _markers(cells, allowed) if selection == "markers" else _variable_genes(cells, allowed)


def _markers(cells: Statistics, allowed: np.ndarray) -> np.ndarray:
    """Take each type's genes of largest fold change over the other cells, among those that pass Welch's t-test."""
    sizes = cells.n_cells.astype(np.float64)
    total_cpm, total_log = np.einsum("k,kg->g", sizes, cells.cpm), np.einsum("k,kg->g", sizes, cells.log_mean)
    total_square = np.einsum("k,kg->g", sizes, cells.log_variance + cells.log_mean**2)
    n_types_marked = np.zeros(len(allowed), np.int64)
    for k, n in enumerate(sizes):
        n_rest = sizes.sum() - n
        genes = np.flatnonzero(allowed & (cells.cpm[k] * sizes.sum() > total_cpm * (1 + 1e-6)))
        cpm, mean, variance = (
            values[k, genes].astype(np.float64) for values in (cells.cpm, cells.log_mean, cells.log_variance)
        )
        # One count per 10,000 is added, so that barely expressed genes do not lead.
        fold = (cpm + 100) / ((total_cpm[genes] - n * cpm) / n_rest + 100)
        if min(n, n_rest) > 1:
            rest_mean = (total_log[genes] - n * mean) / n_rest
            rest_variance = np.maximum((total_square[genes] - n * (variance + mean**2)) / n_rest - rest_mean**2, 0)
            critical = special.stdtrit(min(n, n_rest) - 1, 1 - _P_VALUE / 2)
            passed = mean - rest_mean > critical * np.sqrt(variance / (n - 1) + rest_variance / (n_rest - 1))
            if passed.sum() >= _MIN_MARKERS_PER_TYPE:  # a type too small to test keeps its largest fold changes
                fold *= passed
        n_types_marked[genes[top(fold, _MARKERS_PER_TYPE)]] += 1
    return (n_types_marked > 0) & (n_types_marked <= _MAX_TYPES_PER_MARKER)


def _variable_genes(cells: Statistics, allowed: np.ndarray) -> np.ndarray:
    """Take the genes whose variance lies furthest above the trend with the mean, every type weighing the same."""
    mean = cells.mean.mean(axis=0, dtype=np.float64)
    variance = cells.variance.mean(axis=0, dtype=np.float64) + cells.mean.var(axis=0, dtype=np.float64)
    usable = allowed & (variance > 0)
    if usable.sum() <= _N_VARIABLE:
        return usable
    log_mean, log_variance = np.log(mean[usable]), np.log(variance[usable])
    scores = np.zeros(len(allowed))
    scores[usable] = np.exp(log_variance - np.polynomial.Polynomial.fit(log_mean, log_variance, 2)(log_mean))
    return top(scores, _N_VARIABLE)
