"""Regress each gene on the covariates within each type, and measure its noise between replicates.

For pool `i`, with shares of RNA `p`, profiles `mu` and covariates `x` (the first of which is 1), a gene's share is

    y[i] = m[i] + sum over j of x[i, j] * (a[j] * m[i] + sum over k of d[j, k] * p[i, k] * reach[k]) + noise

where `m = p @ mu`. So `a` is a relative change of the whole gene, and `d` one in a single type. The `d` have a wide
normal prior, which keeps the model usable with fewer samples than coefficients.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from scadroit._changes.pools import Pools

_TYPE_CV, _GENE_CV = 0.25, 0.12  # the working noise of a row beyond counting, which only sets weights
_REPLICATE_CV = 0.1  # likewise of a whole replicate, so that one with many rows does not outweigh the others
_PRIOR_PRECISION = 0.5
_MIN_DEGREES = 8  # of freedom, that should be left to measure the noise
_DRIFT_WEIGHT = 0.15  # small enough that the slopes of pure noise seldom count
_MAX_FACTORS, _POOLS_PER_FACTOR, _MIN_FACTOR_GENES = 2, 25, 1000
_SWITCHED_ON = 0.1  # of a gene's mean level: the reach of a type that does not express it
_LOG_OFFSET = 10  # counts, below which a logarithm would depend on the depth
_OUTLIER = 2.0  # in standard deviations, where a gene stops pulling on a row's composition


class Scores(NamedTuple):
    """What the data say about each term. Candidates are the tested types, all other types, and the whole gene."""

    scores: np.ndarray
    """Genes by terms by candidates. Of log ratios, whose noise is less skewed and grows less with a change."""
    linear_scores: np.ndarray
    """Of the residuals as they are, in which the types' changes add up."""
    information: np.ndarray
    """Genes by terms by candidates by candidates, at the working noise."""
    pooled: np.ndarray
    """The variance of each score over its information, if all replicates are equally noisy."""
    robust: np.ndarray
    """The same from the replicates that the score rests on, or from a drift across the slide if that is more."""
    degrees: np.ndarray
    """Of freedom of `pooled`."""


def _working_variances(pools: Pools, profiles: np.ndarray) -> np.ndarray:
    """Give the variance that is expected of each gene in each pool."""
    means = _softened(profiles @ pools.rna.T)
    of_types = reaches(profiles, pools.rna.mean(axis=0)) ** 2 @ pools.rna.T**2
    return means / pools.depths + (_TYPE_CV**2 * of_types + _GENE_CV**2 * means**2) / pools.sizes


def _softened(means: np.ndarray) -> np.ndarray:
    """Keep means off zero, where a stray count would decide the test."""
    return means + 0.05 * means.mean(axis=1, keepdims=True)


def residuals_at_best_composition(pools: Pools, profiles: np.ndarray) -> np.ndarray:
    """Give what is left of each pool once its scale and composition are fitted again, to all genes and robustly.

    An error in a pool's shares, or a few abundant genes that squeeze all others, would otherwise move many genes.
    """
    means = profiles @ pools.rna.T
    deviations, scales = np.sqrt(_working_variances(pools, profiles)), np.ones(means.shape[1])
    for _ in range(3):
        pearson = (pools.values / scales - means) / deviations
        spread = np.sqrt(np.mean(pearson**2, axis=1, keepdims=True) + 0.1)
        pulls, weights = (pearson / spread).clip(-_OUTLIER, _OUTLIER), means / (deviations * spread)
        scales *= np.exp((np.sum(pulls * weights, axis=0) / np.sum(weights**2, axis=0)).clip(-1, 1))
    residuals, deviations = pools.values / scales - means, deviations * spread
    n_types = profiles.shape[1]
    grams = (deviations**-2).T @ (profiles[:, :, None] * profiles[:, None, :]).reshape(len(profiles), -1)
    grams = grams.reshape(-1, n_types, n_types) + np.eye(n_types) / 0.1**2
    pulls = ((residuals / deviations).clip(-_OUTLIER, _OUTLIER) / deviations).T @ profiles
    return residuals - profiles @ np.linalg.solve(grams, pulls[..., None])[..., 0].T


def hidden_factors(pools: Pools, profiles: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Give pools by the strongest patterns that many genes share and no covariate names, such as a batch.

    A pattern that follows the covariates may be the very change that is sought, and is left alone.
    """
    n_pools, design = len(pools.rna), np.column_stack([np.ones(len(pools.rna)), pools.design])
    n_factors = min((n_pools - design.shape[1]) // _POOLS_PER_FACTOR, _MAX_FACTORS)
    if pools.replicates[-1] + 1 < n_pools or len(profiles) < _MIN_FACTOR_GENES or n_factors < 1:
        return np.empty((n_pools, 0))
    pearson = residuals / np.sqrt(_working_variances(pools, profiles))
    pearson = (pearson / np.sqrt(np.mean(pearson**2, axis=1, keepdims=True) + 0.1)).clip(-_OUTLIER, _OUTLIER)
    projection, gram = design @ np.linalg.pinv(design), pearson.T @ pearson
    left = np.eye(n_pools) - projection
    factors = gram @ np.linalg.eigh(left @ gram @ left)[1][:, -n_factors:]
    factors = (factors - factors.mean(axis=0)) / (2 * factors.std(axis=0))
    explained = np.sum((projection @ factors) ** 2, axis=0) / np.sum(factors**2, axis=0)
    chances = special.betaincc(pools.design.shape[1] / 2, (n_pools - design.shape[1]) / 2, explained)
    return factors[:, chances > 0.01]


def reaches(profiles: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """Give the size of a plausible change of each gene in each type."""
    return profiles + _SWITCHED_ON * (profiles @ cohort)[:, None]


@dataclass(frozen=True)
class Regression:
    """Computes the scores of some genes."""

    pools: Pools
    types: np.ndarray
    """Positions of the tested types."""
    terms: np.ndarray
    """Pools by tested terms, centred and with the spread of two equal groups."""
    nuisance: np.ndarray
    """Pools by covariates that act on the whole gene alone."""

    def __call__(self, profiles: np.ndarray, residuals: np.ndarray) -> Scores:
        """Take genes by types, and genes by pools."""
        columns, penalties, weights = self._weighted_design(profiles)
        softened = _softened(profiles @ self.pools.rna.T) + _LOG_OFFSET / self.pools.depths
        logs = softened * np.log(np.maximum(1 + residuals / softened, 0.1))
        both, n_candidates = np.dstack([logs, residuals]) * weights[..., None], len(self.types) + 2
        gram = columns @ columns.mT
        inverse = np.linalg.inv(gram + np.diag(penalties))
        fitting = inverse
        if columns.shape[2] < columns.shape[1] + _MIN_DEGREES:  # then changes within types are left in the noise
            within_types = (penalties == _PRIOR_PRECISION) & (np.arange(len(penalties)) >= n_candidates)
            fitting = np.linalg.inv(gram + np.diag(penalties + 1e6 * within_types))
        left = (both[..., :1] - columns.mT @ (fitting @ (columns @ both[..., :1])))[..., 0]
        used_up = 2 * fitting - fitting @ gram @ fitting  # a residual keeps 1 - columns.T @ used_up @ columns
        drifts = self._drift_noise(columns[:, :n_candidates], columns, used_up, left)
        found = []
        for term in range(1, self.terms.shape[1] + 1):
            own = slice(term * n_candidates, (term + 1) * n_candidates)
            # The term's columns, less what all other columns account for.
            combination = np.linalg.solve(inverse[:, own, own], inverse[:, own])
            contrasts = combination @ columns
            information = combination @ gram[:, :, own]
            scores = np.moveaxis(contrasts @ both, 2, 0)
            pooled, robust, degrees = self._noise(contrasts, columns, used_up, left)
            found.append((*scores, information, pooled, np.maximum(robust, drifts), degrees))
        return Scores(*(np.stack(parts, axis=1) for parts in zip(*found, strict=True)))

    def _weighted_design(self, profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give genes by columns by pools, each column's prior precision, and the weights of genes by pools."""
        pools = self.pools
        means, reach = profiles @ pools.rna.T, reaches(profiles, pools.rna.mean(axis=0))
        variances = _working_variances(pools, profiles)
        of_replicates = np.add.reduceat(means**2 / variances, self._starts, axis=1)
        shared = _REPLICATE_CV**2 * (np.bincount(pools.replicates) > 1)
        weights = (variances * (1 + shared * of_replicates)[:, pools.replicates]) ** -0.5
        others = np.delete(reach, self.types, axis=1) @ np.delete(pools.rna, self.types, axis=1).T
        parts = [reach[:, self.types, None] * pools.rna.T[self.types], others[:, None], means[:, None]]
        candidates = np.concatenate(parts, axis=1) * weights[:, None]
        blocks = [candidates, *(candidates * term for term in self.terms.T), candidates[:, -1:] * self.nuisance.T]
        penalties = np.tile([_PRIOR_PRECISION] * (len(self.types) + 1) + [1e-4], self.terms.shape[1] + 1)
        return np.concatenate(blocks, axis=1), np.append(penalties, [1e-4] * self.nuisance.shape[1]), weights

    @property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.pools.replicates, prepend=-1))

    def _noise(
        self, contrasts: np.ndarray, columns: np.ndarray, used_up: np.ndarray, left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compare each replicate's part of the scores with what the working noise would leave of it after the fit."""
        starts = self._starts
        parts = np.add.reduceat(contrasts * left[:, None], starts, axis=2)
        sizes = np.add.reduceat(contrasts**2, starts, axis=2) + 1e-300
        if len(starts) == left.shape[1]:
            kept = 1 - np.einsum("gpi,gpi->gi", used_up @ columns, columns)[:, None]
        else:
            kept = np.empty_like(sizes)
            for k, own in enumerate(map(slice, starts, [*starts[1:], None])):
                overlap = contrasts[..., own] @ columns[..., own].mT
                kept[..., k] = 1 - np.einsum("gcp,gcp->gc", overlap @ used_up, overlap) / sizes[..., k]
        kept = np.broadcast_to(kept.clip(1e-3, 1), sizes.shape)
        degrees = kept.sum(axis=2)
        pooled = np.sum(parts**2 / sizes, axis=2) / degrees
        robust = np.sum(parts**2 / kept, axis=2) / sizes.sum(axis=2)
        return pooled, robust, degrees

    def _drift_noise(
        self, candidates: np.ndarray, columns: np.ndarray, used_up: np.ndarray, left: np.ndarray
    ) -> np.ndarray:
        """Measure the slope across the slide that the fit leaves. Tiles miss it where they follow a region's edge."""
        noise = np.zeros(candidates.shape[:2])
        for axis in self.pools.places.T:
            probes = candidates * axis
            overlap, sizes = probes @ columns.mT, np.sum(probes**2, axis=2) + 1e-300
            kept = np.maximum(sizes - np.einsum("gcp,gcp->gc", overlap @ used_up, overlap), 1e-3 * sizes)
            noise += (probes @ left[..., None])[..., 0] ** 2 / kept
        return _DRIFT_WEIGHT * noise
