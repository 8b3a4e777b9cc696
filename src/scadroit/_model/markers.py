"""Which genes mark each type, and how alike the types are."""

from __future__ import annotations

import numpy as np

from scadroit._model.settings import Settings
from scadroit._reference.profiles import Profiles


def likeness(shares: np.ndarray) -> np.ndarray:
    """Give, types by types, the cosine between where each is at its highest: near 1 for kinds of neuron, else 0."""
    high = (shares / shares.max(axis=0)) ** 2
    high *= (1 - high.min(axis=0)) ** 2
    high /= np.linalg.norm(high, axis=1, keepdims=True) + 1e-9
    cosines = (high @ high.T).astype(np.float64)
    np.fill_diagonal(cosines, 1)
    return cosines


def class_weights(alike: np.ndarray) -> np.ndarray:
    """Weigh the types so that a class of many look-alikes counts as much as one distinct type."""
    weights = 1 / alike.sum(axis=1)
    return (weights / weights.sum()).astype(np.float32)


def other_types(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give, for each type, the weighted mean profile of all the others."""
    return np.maximum(weights @ shares - weights[:, None] * shares, 0) / (1 - weights[:, None] + np.float32(1e-9))


def typical_profile(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give each gene's weighted median over the types, the lower one in a tie."""
    order = np.argsort(shares.T)
    middle = (np.cumsum(weights[order], axis=1) < 0.499).sum(axis=1)
    genes = np.arange(len(order))
    return shares[order[genes, middle], genes]


def best_markers(profiles: Profiles, others: np.ndarray, n: int, settings: Settings) -> np.ndarray:
    """Give, types by `n`, the genes of largest `(share - its error) / (others + floor)`, the best first."""
    shares = profiles.shares
    floor = settings.marker_floor * shares.sum(axis=1).mean() * max(settings.panel_genes / shares.shape[1], 1)
    folds = (shares - np.sqrt(profiles.variances)) / (others + np.float32(floor))
    n = min(n, shares.shape[1])
    best = np.argpartition(-folds, n - 1, axis=1)[:, :n]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(folds, best, axis=1), axis=1), axis=1)


def marker_strengths(profiles: Profiles, weights: np.ndarray) -> np.ndarray:
    """Give the log fold of each type's three best genes over the other types and its own sampling error."""
    folds = profiles.shares / (other_types(profiles.shares, weights) + np.sqrt(profiles.variances) + np.float32(1e-5))
    n = min(3, folds.shape[1])
    return np.log(np.partition(folds, -n, axis=1)[:, -n:]).mean(axis=1).clip(0.1)
