"""Learn one scale factor for each type from a few samples of known composition."""

from __future__ import annotations

import numpy as np

_PRIOR_SD = 0.4  # of a log factor
_NOISE, _NOISE_ROWS = (
    0.03,
    4,
)  # the error of a share's root that is assumed at first, and how many residuals that is worth
_OFFSET = 0.02  # keeps the root from magnifying tiny shares


def learn_scales(estimates: np.ndarray, known: np.ndarray, in_group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each type's factor, and the variance of its log in a further sample.

    `known` is samples by measured groups of types, NaN where not measured, and `in_group` is groups by types. Each
    sample is compared over the groups that it measures, on the square-root scale, with a normal prior on log factors.
    """
    from scipy.optimize import least_squares

    measured = ~np.isnan(known)

    def roots(amounts: np.ndarray) -> np.ndarray:
        amounts = np.where(measured, amounts, 0)
        return np.sqrt(amounts / (amounts.sum(axis=1, keepdims=True) + 1e-12) + _OFFSET)[measured]

    grouped, target = estimates @ in_group.T, roots(known)
    n_free = max(measured.sum() - len(known) - (len(in_group) - 1), 0)
    noise, logs = _NOISE, np.zeros(len(in_group))
    for _ in range(3):
        fit = least_squares(
            lambda x, sd=noise: np.append((roots(grouped * np.exp(x)) - target) / sd, x / _PRIOR_SD), logs
        )
        logs = fit.x
        noise = np.sqrt(
            (((fit.fun[: len(target)] * noise) ** 2).sum() + _NOISE_ROWS * _NOISE**2) / (n_free + _NOISE_ROWS)
        )
    # The types that were not measured keep their share of the whole.
    logs -= np.log(np.average(np.exp(logs), weights=grouped.sum(axis=0) + 1e-12))
    covariance = np.linalg.inv(fit.jac.T @ fit.jac)
    centring = np.eye(len(logs)) - (grouped * np.exp(logs)).sum(axis=0) / (grouped * np.exp(logs)).sum()
    variances = np.einsum("ab,bc,ac->a", centring, covariance, centring) * (1 + len(known))
    # Nothing is learned about a type that was measured only together with others, or not at all.
    return np.exp(logs @ in_group), np.where(in_group.sum(axis=1) @ in_group == 1, variances @ in_group, np.inf)
