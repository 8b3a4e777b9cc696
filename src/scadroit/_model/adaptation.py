"""Adapt the profiles and each gene's variance to the mixtures, from how the rows vary.

The profiles are `start[c, g] * exp(z[c, g])`. For each gene, `z` has a normal prior: a part that all components share,
and one of each component's own. Rounds alternate between solving the rows and one Gauss-Newton step on `z`.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scadroit._blocks.local_source import LocalSource
from scadroit._blocks.rows import Rows
from scadroit._blocks.threads import thread_map
from scadroit._model.count_model import CountModel
from scadroit._model.settings import Settings, at

_FEW_COUNTS = np.float32(0.02)  # keeps one stray count where none is expected from outweighing a gene
_PART_VALUES, _MIN_PART_GENES = 128_000, 64


class _Residuals(NamedTuple):
    """How some genes differ from their fit."""

    genes: slice
    weights: np.ndarray
    """Rows by genes."""
    scores: np.ndarray
    """Components by genes: the likelihood's gradient in the profiles."""
    squares: np.ndarray
    n_rows: np.ndarray
    """In which a count could be expected."""


def adapt(
    model: CountModel, counts: sparse.csr_array, inflation: np.ndarray, n_threads: int, settings: Settings
) -> tuple[CountModel, np.ndarray, float]:
    """Give the adapted model, the rows' amounts under it, and how far the rows' differences can be believed.

    The model's variances hold `inflation`, which says how little a gene tells about a row, and not how much it varies.
    """
    rows = Rows(LocalSource.from_matrix(counts, n_threads), np.arange(counts.shape[0]))
    amounts, start = rows.stack(partial(model.solve, rough=True)), model.rows
    shares = amounts[:, model.known] / (amounts[:, model.known].sum(axis=1, keepdims=True) + 1e-9)
    belief = _belief(shares, settings)
    precision = np.linalg.inv(_prior_covariance(model, shares, belief, settings)).astype(np.float32)
    linear, quadratic, z = start.linear / inflation, start.quadratic / inflation, np.zeros_like(start.profiles)
    tempering = 1 + len(rows) / shares.shape[1] / settings.adapt_rows_per_type
    # Genes are independent but for their mean variance, so they go to the threads in parts that fit a core's cache.
    width = max(_PART_VALUES // len(rows), _MIN_PART_GENES)
    parts = [slice(first, first + width) for first in range(0, counts.shape[1], width)]
    dense = counts.toarray()

    def compare(genes: slice) -> _Residuals:
        means = x @ profiles[:, genes]
        residuals, weights = dense[:, genes] - means, 1 / (means + _FEW_COUNTS)
        n_rows = np.einsum("ig,ig->g", means, weights)
        weights /= linear[genes] + quadratic[genes] * means if start.dense else linear[genes]
        weighted = weights * residuals
        return _Residuals(genes, weights, x.T @ weighted, np.einsum("ig,ig->g", weighted, residuals), n_rows)

    def step(part: _Residuals) -> np.ndarray:
        own, variance = profiles[:, part.genes], spread[part.genes] * tempering
        gradient = part.scores * own / variance - precision @ z[:, part.genes]
        return gauss_newton_step(x, part.weights, own / np.sqrt(variance), precision, gradient, settings.adapt_steps)

    for _ in range(settings.adapt_rounds * settings.adapt):
        x, profiles = amounts.astype(np.float32), model.rows.profiles
        compared = list(thread_map(compare, parts, n_threads, "Adapting"))
        squares, n_rows = np.hstack([(part.squares, part.n_rows) for part in compared])
        # Each gene's variance is scaled by its mean squared residual, with the mean of all genes as further rows.
        typical = squares.sum() / (n_rows.sum() + 1e-6)
        spread = (squares + settings.spread_rows * typical + 1e-6) / (n_rows + settings.spread_rows)
        z += np.hstack(list(thread_map(step, compared, n_threads, "Adapting"))).clip(-1, 1)
        adapted = start._replace(
            profiles=start.profiles * np.exp(z), linear=start.linear * spread, quadratic=start.quadratic * spread
        )
        model = replace(model, rows=adapted)
        amounts = rows.stack(partial(model.solve, rough=True), amounts)
    return model, amounts, belief


def gauss_newton_step(
    x: np.ndarray, weights: np.ndarray, slopes: np.ndarray, precision: np.ndarray, gradient: np.ndarray, n_steps: int
) -> np.ndarray:
    """Solve `(J.T @ diag(weights[:, g]) @ J + precision) @ step = gradient[:, g]`, with `J = x * slopes[:, g]`.

    Conjugate gradients do this for all genes at once, in products with `x` and with no matrix for each gene.
    """
    diagonal = slopes**2 * ((x**2).T @ weights) + precision.diagonal()[:, None]
    along_all = np.einsum("ig,ig->g", weights, (x @ slopes) ** 2) + precision.sum()
    step, direction, size = np.zeros_like(gradient), np.zeros_like(gradient), np.ones(1, np.float32)
    for _ in range(n_steps):
        # All components moving together is the stiffest direction, so it is preconditioned on its own.
        descent = gradient / diagonal + gradient.sum(axis=0) / along_all
        previous, size = size, np.einsum("cg,cg->g", gradient, descent)
        direction = descent + size / (previous + 1e-20) * direction
        changes = x @ (slopes * direction)
        changes *= weights
        curved = slopes * (x.T @ changes) + precision @ direction
        length = size / (np.einsum("cg,cg->g", direction, curved) + 1e-20)
        step, gradient = step + length * direction, gradient - length * curved
    return step


def _belief(shares: np.ndarray, settings: Settings) -> float:
    """Say from 0 to 1 how far the rows differ in composition, rather than by the errors of their estimates."""
    signal, noise = shares.var(axis=0), 2 * np.mean((settings.share_cv * shares * (1 - shares)) ** 2, axis=0) + 2e-5
    reliability = shares.mean(axis=0) @ (signal**2 / (signal**2 + noise**2))
    return float(reliability * len(shares) / (len(shares) + settings.half_belief_rows)) + 1e-3


def _prior_covariance(model: CountModel, shares: np.ndarray, belief: float, settings: Settings) -> np.ndarray:
    # A type that is hardly there must not grow into the other types' residuals.
    presence = (shares.mean(axis=0) + 1e-4) / (shares.mean(axis=0) + settings.half_presence)
    variances = np.full(len(model.cohort), settings.unknown_variance)
    variances[model.known] = presence * at(settings.type_variance, settings.distrust(model.platform_variance))
    common = settings.factor_freedom * (model.platform_variance + settings.donor_variance) * settings.correct_platform
    return common + np.diag(belief * variances)
