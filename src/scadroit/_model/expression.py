"""Estimate what each type expresses in the mixtures, from how genes follow the types' shares."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scadroit._blocks.rows import Rows
from scadroit._blocks.threads import thread_map
from scadroit._model.expression_sums import posterior_profiles, regression_sums

_SATURATING_DEPTH = 1e4  # beyond it, a deeper row is hardly a more precise one
_ROWS_PER_TYPE = 30
_MAX_FREE_TYPES = 16  # for one gene, which keeps the time linear in the number of types
_TYPE_CV = (0.07, 0.4)  # bounds on how far one type is expected to stray from the reference
_NOISE_CV, _NOISE_ROWS = 0.2, 5


@dataclass(frozen=True)
class Prior:
    """What the reference and the fit say about the types' profiles."""

    profiles: np.ndarray
    """Each gene's share of a type's RNA in the reference, types by genes."""
    n_molecules: np.ndarray
    factors: np.ndarray
    """Each gene's platform factor."""
    platform_variance: float


@dataclass(frozen=True)
class Sums:
    """Of a weighted regression of the genes' shares on the types' shares. The weights average 1."""

    gram: np.ndarray
    products: np.ndarray
    squares: np.ndarray
    n_rows: int
    depth: float


def row_weights(depths: np.ndarray) -> np.ndarray:
    """Weigh rows by the precision of their genes' shares."""
    weights = 1 / (1 / depths + 1 / _SATURATING_DEPTH)
    return weights / weights.mean()


def sum_rows(rows: Rows, scales: np.ndarray, depths: np.ndarray, rna: np.ndarray) -> Sums:
    """Read packed rows once. `scales` brings them to counts."""
    weights = row_weights(depths)
    sums = rows.sum(regression_sums, scales / depths, weights, rna)
    return Sums((rna.T * weights) @ rna, sums[:, :-1], sums[:, -1], len(rows), 1 / np.mean(weights / depths))


def estimate_profiles(sums: list[Sums], prior: Prior, n_threads: int) -> np.ndarray:
    """Give each gene's share of each type's RNA, as groups by genes by types."""
    n_rows, depth = sum(part.n_rows for part in sums), min(part.depth for part in sums)
    observed = np.sum([part.products.sum(axis=1) for part in sums], axis=0) / n_rows
    cohort = np.sum([part.gram.sum(axis=0) for part in sums], axis=0) / n_rows
    centres, factor_variance = _prior_centres(observed, cohort, prior, n_rows * depth), prior.platform_variance
    level = np.maximum(observed, centres.mean(axis=1))[:, None]
    matched, n_molecules = prior.profiles.any(axis=0)[:, None], prior.n_molecules
    # The second term lets a type switch on a gene that it does not express in the reference.
    type_cv = np.clip(1.5 * np.sqrt(factor_variance), *_TYPE_CV)
    variances = (
        (type_cv * centres) ** 2 + (np.where(matched, 0.05, 1) * level) ** 2 + (centres + level / 10) / n_molecules
    )

    # Each gene's noise is its residual variance within groups, with counting noise as a few more rows.
    residuals, degrees = np.zeros(len(observed)), 0
    for part in sums:
        inverse = np.linalg.pinv(part.gram, rcond=1e-6, hermitian=True)
        residuals += np.maximum(part.squares - np.einsum("gk,gk->g", part.products @ inverse, part.products), 0)
        degrees += max(part.n_rows - round(np.trace(inverse @ part.gram)), 0)
    expected = level[:, 0] / depth + (_NOISE_CV * level[:, 0]) ** 2
    noise = (residuals + _NOISE_ROWS * expected) / (degrees + _NOISE_ROWS)

    profiles = np.empty((len(sums), *centres.shape), np.float32)
    chunks = np.array_split(np.arange(len(centres)), 1 + centres.size // 20_000)

    def solve(job: tuple[int, np.ndarray]) -> None:
        code, genes = job
        part = sums[code]
        # Errors in the shares are common to all rows, so beyond some number more rows tell no more.
        tempered = noise[genes] * (1 + part.n_rows / (_ROWS_PER_TYPE * len(cohort)))
        found = _regress(part.gram, part.products[genes], tempered, centres[genes], variances[genes], factor_variance)
        profiles[code, genes] = np.maximum(found, 0.01 * centres[genes])

    list(
        thread_map(solve, [(code, genes) for code in range(len(sums)) for genes in chunks], n_threads, "Fitting genes")
    )
    return profiles


def _regress(
    gram: np.ndarray, products: np.ndarray, noise: np.ndarray, centres: np.ndarray, variances: np.ndarray, common: float
) -> np.ndarray:
    """Fit each gene in the types that the data say most about, and leave the others at their centres."""
    misfit = products - centres @ gram
    evidence = variances * (np.diag(gram) + misfit**2 / noise[:, None])
    types = np.ascontiguousarray(np.argsort(evidence, axis=1)[:, -_MAX_FREE_TYPES:])
    chosen, profiles = (np.arange(len(types))[:, None], types), centres.copy()
    profiles[chosen] = 0
    left = (products - profiles @ gram)[chosen]
    profiles[chosen] = posterior_profiles(gram, types, left, noise, centres[chosen], variances[chosen], common)
    return profiles


def _prior_centres(observed: np.ndarray, cohort: np.ndarray, prior: Prior, total: float) -> np.ndarray:
    """Move the reference's profiles to the mixtures' platform. Genes that it lacks start equal in all types."""
    matched, n_molecules = prior.profiles.any(axis=0), prior.n_molecules[:, None]
    # A gamma prior worth half a molecule, at the mean of all types: a small type's zero rules nothing out.
    pooled = np.average(prior.profiles, axis=0, weights=prior.n_molecules)
    centres = (prior.profiles * n_molecules + 0.5) / (n_molecules + 0.5 / np.maximum(pooled, 1e-30)) * prior.factors
    centres *= observed[matched].sum() / max(cohort @ centres[:, matched].sum(axis=1), 1e-30)
    return np.ascontiguousarray(np.where(matched, centres, observed).T) + 1e-3 / total
