"""The platform effect: how each gene's level in the mixtures differs from that in the reference.

The sum of all rows is fitted on the log scale,

    log totals[g] = log(sum over k of amounts[k] * shares[k, g]) + error[g],

with Student-t errors. Their variance is the platform's, `v`, plus what counting and the reference's few cells add.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scadroit._model.markers import best_markers, other_types
from scadroit._model.nnls import solve_one_nonnegative
from scadroit._model.pair_ranks import UNRANKED, pair_ranks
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

    @property
    def cohort(self) -> np.ndarray:
        """Each type's share of the RNA."""
        return self.amounts / self.amounts.sum()

    def factors(self, totals: np.ndarray, profiles: Profiles, settings: Settings) -> np.ndarray:
        """Give observed over fitted, shrunk to 1 as far as noise in the counts or in the reference explains it."""
        amounts = self.amounts.astype(np.float32)
        fitted = (amounts @ profiles.shares).astype(np.float64)
        uncertainty = amounts**2 @ profiles.variances / fitted**2
        prior_counts = 1 / (self.variance + uncertainty)
        ratio = (totals + prior_counts) / (fitted + prior_counts)
        return ratio ** (self.variance / (self.variance + uncertainty + settings.donor_variance))

    def correct(self, totals: np.ndarray, profiles: Profiles, settings: Settings) -> np.ndarray:
        """Move the profiles to the mixtures' platform.

        What a gene has beyond a plausible factor is background, which all types get alike. As a factor, it would turn
        the noise of a gene that the reference hardly sees into a marker.
        """
        factors = self.factors(totals, profiles, settings)
        plausible = np.minimum(factors, np.exp(settings.factor_limit * np.sqrt(self.variance + 0.1)))
        return (profiles.shares * plausible + (factors - plausible) * (self.cohort @ profiles.shares)).astype(
            np.float32
        )


def marker_weights(profiles: Profiles, n_threads: int, settings: Settings) -> np.ndarray:
    """Lean on the best markers: the many weak ones share their platform effects, and would outvote them.

    No one ranking is best in every tissue, so three are added: in any pair of types, against all other types, and
    against the nearest type.
    """
    shares, n_types = profiles.shares, len(profiles.shares)
    noise = settings.marker_noise_weight * profiles.variances + (settings.marker_cv * shares) ** 2
    ranks = pair_ranks(shares, noise, settings.n_genes, n_threads)
    weights = (ranks < UNRANKED) / (1 + ranks / settings.quarter_weight_pair_rank) ** 2
    roots = np.sqrt(shares / shares.sum(axis=1, keepdims=True))
    nearest = (roots @ roots.T - 2 * np.eye(n_types)).argmax(axis=1)
    rest = other_types(shares, np.full(n_types, 1 / n_types, np.float32))
    for weight, others in [(1, rest), (settings.nearest_type_weight, shares[nearest])]:
        markers = best_markers(profiles, others, 10 * settings.quarter_weight_rank, settings)
        by_rank, best = weight / (1 + np.arange(markers.shape[1]) / settings.quarter_weight_rank) ** 2, 0 * weights
        np.maximum.at(best, markers.ravel(), np.tile(by_rank, n_types))
        weights += best
    return weights


def fit_platform(totals: np.ndarray, profiles: Profiles, weights: np.ndarray, settings: Settings) -> Platform:
    """Find the amounts by reweighted Gauss-Newton steps, and `v` along the way."""
    used = np.flatnonzero(weights)
    shares, variances = (
        np.take(values, used, 1).astype(np.float64) for values in (profiles.shares, profiles.variances)
    )
    observed, weights, degrees = np.log(totals[used] + 0.5), weights[used], settings.platform_degrees
    stray = (settings.stray_cv * shares.mean(axis=0)) ** 2
    amounts, variance = np.full(len(shares), (totals[used].sum() + 1) / shares.sum()), 1.0
    for _ in range(20):
        fitted = amounts @ shares + 0.5
        residuals = observed - np.log(fitted)
        known = amounts**2 @ variances + settings.distrust(variance) * stray * amounts.sum() ** 2
        known = known / fitted**2 + 1 / np.maximum(fitted, 1)
        precision = 1 / (variance + known)
        robust = (degrees + 1) / (degrees + residuals**2 * precision)
        variance = np.average(robust * residuals**2 - known, weights=weights * precision**2)
        variance = max(variance, settings.min_platform_variance)

        slopes = shares / fitted
        weighted = slopes * (weights * robust * precision)
        gram = weighted @ slopes.T
        gram[np.diag_indices_from(gram)] *= 1 + 1e-6
        step = solve_one_nonnegative(gram, weighted @ (residuals + amounts @ slopes)) - amounts
        amounts += 0.7 * step  # a full step overshoots on the log scale
        if np.abs(step).sum() < 1e-3 * amounts.sum():
            break
    # A sandwich estimate, as the weights are no inverse variances. Absent types are held at zero.
    present = amounts > 1e-3 * amounts.mean()
    influence = np.linalg.solve(gram[np.ix_(present, present)], weighted[present])
    scale_variances = np.ones(len(amounts))
    scale_variances[present] = np.minimum(influence**2 @ (1 / precision) / amounts[present] ** 2, 1)
    return Platform(amounts + 1e-9 * amounts.sum(), float(variance), scale_variances)


def measured_genes(totals: np.ndarray, shares: np.ndarray, settings: Settings) -> np.ndarray:
    """Mask out genes without counts if the assay evidently skips genes, as probe sets and outer joins do.

    Otherwise such genes stay, for they show which types are absent.
    """
    expected_anyway = shares.min(axis=0) * totals.sum() / shares.sum(axis=1).mean() > 20
    skips = (totals[expected_anyway] == 0).sum() > settings.skipped_share * expected_anyway.sum()
    return totals > 0 if skips else np.ones(len(totals), bool)
