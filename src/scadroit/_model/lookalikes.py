"""How well the data can tell each pair of types apart."""

from __future__ import annotations

import numpy as np

from scadroit._model.settings import Settings
from scadroit._reference.profiles import Profiles

LOOKALIKE_ERROR = 0.1
"""Two types look alike if the split between them has a standard error above this."""


def split_variances(profiles: Profiles, depth: float, platform_variance: float, settings: Settings) -> np.ndarray:
    """Give two tables of types by types: the variances of one's share in a typical row of both in equal parts.

    Counting adds `1 / information`, where the information is about `4 * sum(w * (sqrt(a) - sqrt(b))**2)`. The platform
    adds an error that more genes do not average out, unless they differ many-fold: it falls with `sum((u - v)**4)**3`,
    where `u` and `v` are the roots over the gene's highest.
    """
    shares = profiles.shares.astype(np.float64)
    roots, peak = np.sqrt(shares), shares.max(axis=0)
    weights = 1 / (1 / depth + settings.profile_cv**2 * (peak + shares.mean(axis=0)) / 2)
    products = (roots * weights) @ roots.T
    information = 4 * (products.diagonal()[:, None] + products.diagonal() - 2 * products)
    scaled = roots / np.sqrt(peak + np.sqrt(profiles.variances.mean(axis=0)))
    squares = scaled**2
    fourth, third = (squares**2).sum(axis=1), (squares * scaled) @ scaled.T
    strong = fourth[:, None] + fourth - 4 * (third + third.T) + 6 * squares @ squares.T
    variances = [
        1 / np.maximum(information, 4),
        settings.split_variance * platform_variance / (np.abs(strong) ** 3 + 1e-9),
    ]
    return np.minimum(variances, 0.25) * (1 - np.eye(len(shares)))  # an error above a half says no more


def too_shallow(n_pairs: int, n_types: int) -> bool:
    """Tell if so many pairs look alike that the rows' depth is at fault, and not the types."""
    return n_pairs > max(n_types * (n_types - 1) / 4, n_types)
