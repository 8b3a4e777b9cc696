"""The platform effect: how each gene's level in the mixtures differs from that in the reference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scadroit._model.nnls import solve_nonnegative
from scadroit._model.settings import Settings
from scadroit._reference.profiles import Profiles


@dataclass(frozen=True)
class Platform:
    """A fit to the sum of all mixtures."""

    amounts: np.ndarray
    """The RNA of each type."""
    variance: float
    """Of the genes' log factors."""
    scale_variances: np.ndarray
    """Of the log of `amounts`, at most 1."""

    def factors(self, totals: np.ndarray, profiles: Profiles, settings: Settings) -> np.ndarray:
        """Give observed over fitted, shrunk to 1 as far as noise in the counts or in the reference explains it."""
        fitted = self.amounts @ profiles.shares
        uncertainty = self.amounts**2 @ profiles.variances / fitted**2
        prior_counts = 1 / (self.variance + uncertainty)
        ratio = (totals + prior_counts) / (fitted + prior_counts)
        return ratio ** (self.variance / (self.variance + uncertainty + settings.donor_variance))


def fit_platform(totals: np.ndarray, profiles: Profiles, weights: np.ndarray, settings: Settings) -> Platform:
    """Fit the genes' totals on the log scale, with Student-t errors whose scale is learned along the way."""
    shares, variances, observed = (
        profiles.shares.astype(np.float64),
        profiles.variances.astype(np.float64),
        np.log(totals + 0.5),
    )
    amounts, variance = np.full(len(shares), (totals.sum() + 1) / shares.sum()), 1.0
    for _ in range(30):
        fitted = amounts @ shares + 0.5
        residuals = observed - np.log(fitted)
        known = amounts**2 @ variances / fitted**2 + 1 / np.maximum(fitted, 1)
        precision = 1 / (variance + known)
        robust = (settings.platform_degrees + 1) / (settings.platform_degrees + residuals**2 * precision)
        variance = np.average(robust * residuals**2 - known, weights=weights * precision**2)
        variance = max(variance, settings.min_platform_variance)

        slopes = shares / fitted
        weighted = slopes * (weights * robust * precision)
        gram = weighted @ slopes.T
        gram[np.diag_indices_from(gram)] *= 1 + 1e-6
        step = solve_nonnegative(gram, (weighted @ (residuals + amounts @ slopes))[None])[0] - amounts
        amounts += 0.7 * step
        if np.abs(step).sum() < 1e-4 * amounts.sum():
            break
    # A sandwich estimate, as the weights are no inverse variances. Absent types are held at zero.
    present = amounts > 1e-3 * amounts.mean()
    influence = np.linalg.solve(gram[np.ix_(present, present)], weighted[present])
    scale_variances = np.ones(len(amounts))
    scale_variances[present] = np.minimum(influence**2 @ (1 / precision) / amounts[present] ** 2, 1)
    return Platform(amounts, float(variance), scale_variances)


def measured_genes(totals: np.ndarray, shares: np.ndarray, settings: Settings) -> np.ndarray:
    """Mask out genes without counts if the assay evidently skips genes, as probe sets and outer joins do.

    Otherwise such genes stay, for they show which types are absent.
    """
    expected_anyway = shares.min(axis=0) * totals.sum() / shares.sum(axis=1).mean() > 20
    skips = (totals[expected_anyway] == 0).sum() > settings.skipped_share * expected_anyway.sum()
    return totals > 0 if skips else np.ones(len(totals), bool)
