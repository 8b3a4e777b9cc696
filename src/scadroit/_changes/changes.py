"""Test whether each gene changes at equal composition, and then in which types."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from scadroit._blocks.threads import thread_map
from scadroit._changes.attribution import attribute
from scadroit._changes.moderation import moderate
from scadroit._changes.pools import Pools
from scadroit._changes.regression import Regression, Scores, hidden_factors, reaches, residuals_at_best_composition

_CHUNK_VALUES = 400_000
_MAX_DOUBT = 0.1  # the chance of being the wrong type, up to which a type is named
_MIN_WEIGHT = 0.05  # of a test with no power, against one that is sure to find a twofold change
# Errors that no number of replicates averages out.
_TYPE_ERROR = 0.03  # relative, of a type's expression
_PROFILE_ERROR = 0.08  # relative, of the level that a fold change starts from
_SHARE_ERROR = 0.02  # absolute, of a type's share
_COMPOSITION_ERROR = 0.3  # of the change in a gene that a difference in composition accounts for


@dataclass(frozen=True)
class Changes:
    """The tests of one term, as genes by tested types, with a last column for the whole gene."""

    log2_fold_changes: np.ndarray
    errors: np.ndarray
    pvalues: np.ndarray
    adjusted: np.ndarray


class _Slopes(NamedTuple):
    """In units of the reach, as genes by tested types, with a last column for the whole gene."""

    means: np.ndarray
    errors: np.ndarray
    doubts: np.ndarray
    """The chance that the type has no part in a change."""


def find_changes(
    pools: Pools, profiles: np.ndarray, types: np.ndarray, factors: np.ndarray, n_threads: int
) -> Iterator[Changes]:
    """Test the first columns of the design, one for each of `factors`, in which the levels of one factor are equal."""
    n_terms = len(factors)
    centred = (pools.design - pools.design.mean(axis=0)) / (2 * pools.design.std(axis=0))
    residuals = residuals_at_best_composition(pools, profiles)
    nuisance = np.hstack([centred[:, n_terms:], hidden_factors(pools, profiles, residuals)])
    regression = Regression(pools, types, centred[:, :n_terms], nuisance)
    n_values = residuals.size * ((len(types) + 2) * (n_terms + 1) + centred.shape[1])
    chunks = np.array_split(np.arange(len(profiles)), min(1 + n_values // _CHUNK_VALUES, len(profiles)))
    parts = thread_map(lambda genes: regression(profiles[genes], residuals[genes]), chunks, n_threads, "Testing genes")
    scores = Scores(*map(np.concatenate, zip(*parts, strict=True)))

    levels = np.log(profiles @ pools.rna.mean(axis=0))
    tests = [
        _test(Scores(*(part[:, k] for part in scores)), _systematic(pools, profiles, types, centred[:, k]), levels)
        for k in range(n_terms)
    ]
    slopes = [of_term for _, _, of_term in tests]
    for term, (pvalues, weights, _) in enumerate(tests):
        siblings = {other: slopes[other] for other in np.flatnonzero(factors == factors[term]).tolist()}
        folds, errors = _fold_changes(pools, profiles, types, term, siblings)
        yield Changes(folds, errors, *_correct(pvalues, weights, slopes[term].doubts))


def _systematic(pools: Pools, profiles: np.ndarray, types: np.ndarray, term: np.ndarray) -> np.ndarray:
    """Give the variance of each candidate's slope that no number of replicates averages out, genes by candidates."""
    rna, cohort = pools.rna, pools.rna.mean(axis=0)
    # Only the part of a shift in composition that chance does not explain: the rest is in the noise already.
    shifts = np.maximum((term @ rna) ** 2 / (term @ term) - 4 * rna.var(axis=0), 0) / (term @ term)
    of_gene = _COMPOSITION_ERROR**2 * (profiles**2 @ shifts) / (profiles @ cohort) ** 2
    # A type that is nearly absent on one side is seen there through the error in its share.
    sides = np.array([term < 0, term >= 0]) * pools.sizes
    inverse_shares = (sides @ rna[:, types] + 1e-3) / (sides @ rna[:, types] ** 2 + 1e-6)
    of_types = _TYPE_ERROR**2 + np.append(_SHARE_ERROR * np.diff(inverse_shares, axis=0), 0) ** 2
    return np.column_stack([np.tile(of_types, (len(profiles), 1)), of_gene])


def _test(found: Scores, systematic: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, _Slopes]:
    """Give each candidate's p-value for any change in the gene, the weight of that test, and the slopes."""
    n_candidates, information = found.scores.shape[1], found.information
    moderated = [moderate(found.pooled[:, k], found.degrees[:, k], levels) for k in range(n_candidates)]
    noise, degrees = np.transpose(moderated, (1, 2, 0))
    noise = np.maximum(noise, found.robust)
    own = np.maximum(np.diagonal(information, axis1=1, axis2=2), 1e-30)
    variances = noise * own + (information**2 @ systematic[..., None])[..., 0]
    t = np.abs(found.scores) / np.sqrt(variances)
    # A test weighs by its power at the typical noise, which does not depend on its own outcome.
    weights = _MIN_WEIGHT + special.ndtr(2 * (np.log(2) * np.sqrt(own / np.median(noise)) - 2))

    noise = np.take_along_axis(noise, t.argmax(axis=1)[:, None], axis=1)
    spread = noise[..., None] * np.eye(n_candidates) + information * systematic[:, None]
    solved = np.linalg.solve(spread, np.dstack([information, found.linear_scores]))
    doubts, means, slope_variances = attribute(solved[:, :-1, -1], solved[:, :-1, :-2])
    doubts[:, -1], means[:, -1] = 0, found.linear_scores[:, -1] / own[:, -1]
    slope_variances[:, -1] = variances[:, -1] / own[:, -1] ** 2
    return 2 * special.stdtr(degrees, -t), weights, _Slopes(means, np.sqrt(slope_variances), doubts)


def _correct(pvalues: np.ndarray, weights: np.ndarray, doubts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the p-values of the types and of the whole gene, before and after a weighted Benjamini-Hochberg step."""
    order, totals = np.argsort(pvalues, axis=1), weights.sum(axis=1)
    ranks = np.take_along_axis(weights, order, axis=1).cumsum(axis=1) / totals[:, None]
    of_genes = np.min(np.take_along_axis(pvalues, order, axis=1) / ranks, axis=1)  # Simes' test
    of_types = np.maximum(pvalues[:, :-2], np.where(doubts > _MAX_DOUBT, doubts, 0)[:, :-1])
    genes_adjusted = _adjust(of_genes, totals)
    types_adjusted = np.maximum(_adjust(of_types, weights[:, :-2]), genes_adjusted[:, None])
    return np.column_stack([of_types, of_genes]), np.column_stack([types_adjusted, genes_adjusted])


def _adjust(pvalues: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from scipy.stats import false_discovery_control

    weighted = np.minimum(pvalues * weights.sum() / (weights * max(weights.size, 1)), 1)
    return np.maximum(false_discovery_control(weighted.ravel()).reshape(pvalues.shape), pvalues)


def _fold_changes(
    pools: Pools, profiles: np.ndarray, types: np.ndarray, term: int, slopes: dict[int, _Slopes]
) -> tuple[np.ndarray, np.ndarray]:
    """Compare two points of a term's line, and give the log2 ratio and its error. `slopes` has its factor's terms."""
    cohort, spreads = pools.rna.mean(axis=0), pools.design.std(axis=0)
    base = np.column_stack([profiles[:, types], profiles @ cohort])
    reach = np.column_stack([reaches(profiles, cohort)[:, types], base[:, -1]])
    # The line passes through the type's profile at the covariates of the rows that hold the type.
    weights = np.column_stack([pools.rna[:, types] ** 2, np.ones(len(pools.rna))]) * pools.sizes[:, None]
    centres = pools.design.T @ weights / weights.sum(axis=0)
    if np.isin(pools.design[:, term].round(6), [0, 1]).all():
        low, high, units = -centres[term], 1 - centres[term], 1
        for other in slopes.keys() - {term}:
            change = (1 - slopes[other].doubts) * slopes[other].means * reach / (2 * spreads[other])
            base = base - centres[other] * change
    else:
        low, high, units = -spreads[term], spreads[term], 2 * spreads[term]

    def log2_ratio(slope: np.ndarray, base: np.ndarray = base) -> np.ndarray:
        ends = [np.maximum(base + slope * reach * x / (2 * spreads[term]), 0.02 * reach) for x in (low, high)]
        return np.log2(ends[1] / ends[0]) / units

    means, errors, _ = slopes[term]
    # Where expression would fall below zero the ratio is cut off, and its error must not vanish with that.
    folds = log2_ratio(means)
    smallest = errors * np.maximum(1 / (2 * spreads[term] * np.log(2)), np.abs(folds) / (np.abs(means) + 1e-9))
    of_slope = np.maximum((log2_ratio(means + errors) - log2_ratio(means - errors)) / 2, smallest)
    return folds, np.hypot(of_slope, folds - log2_ratio(means, base * (1 + _PROFILE_ERROR)))
