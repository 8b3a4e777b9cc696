"""Correct each type's scale from the fact that a row's types must add up to the row.

Markers tell how a type varies between rows, but on another platform not how much RNA it is. If it is more than they
suggest, then rows rich in it have more RNA than their types account for. So

    log totals[i] = log(sum over c of exp(l[c]) * predicted[i, c]) + constant + error[i]

is fitted with a normal prior on `l`. With few rows, or rows that are all alike, `l` stays at zero.
"""

from __future__ import annotations

import numpy as np

from scadroit._model.settings import Settings


def log_scales(
    predicted: np.ndarray,
    totals: np.ndarray,
    row_weights: np.ndarray,
    prior: np.ndarray,
    floor: float,
    settings: Settings,
) -> np.ndarray:
    """Give `l`. `prior` is its covariance, and `floor` the least variance of the errors."""
    logs, precision, n_rows = np.zeros(len(prior)), np.linalg.inv(prior), len(totals)
    for _ in range(6):
        shares = predicted * np.exp(logs) + 1e-12
        fitted = shares.sum(axis=1)
        shares /= fitted[:, None]
        # The shares have errors too, which cancel more in a row of many types. Ignoring that would shrink noisy types.
        purity = (shares**2).sum(axis=1)
        spreads = purity + settings.closure_row_noise
        weights, residuals = row_weights / spreads, np.log(totals / fitted)
        residuals -= np.average(residuals, weights=weights)
        slopes = shares - np.average(shares, axis=0, weights=weights)
        slopes += (residuals / spreads)[:, None] * shares * (shares - purity[:, None])
        noise = (weights @ residuals**2 + 0.03) / (n_rows + 2) + floor
        weights *= 5 / (4 * noise + weights * residuals**2) / settings.tempering(n_rows)  # Student-t, 4 degrees
        weighted = slopes.T * weights
        logs += np.linalg.solve(weighted @ slopes + precision, weighted @ residuals - precision @ logs)
    return logs
