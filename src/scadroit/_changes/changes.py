"""Test whether each gene changes at equal composition, and then in which types."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from scadroit._blocks.threads import thread_map
from scadroit._changes.attribution import attribute
from scadroit._changes.moderation import moderate
from scadroit._changes.pools import Pools
from scadroit._changes.regression import Regression, Scores, reaches, residuals_at_best_composition

_CHUNK_VALUES = 400_000
_MAX_DOUBT = 0.1  # the chance of being the wrong type, up to which a type is named
# Errors that no number of replicates averages out.
_TYPE_ERROR = 0.05  # relative, of a type's expression
_COMPOSITION_ERROR = 0.25  # of the change in a gene that a difference in composition accounts for


@dataclass(frozen=True)
class Changes:
    """The tests of one term. Arrays are genes by tested types, or have one value for each gene."""

    log2_fold_changes: np.ndarray
    errors: np.ndarray
    pvalues: np.ndarray
    gene_log2_fold_changes: np.ndarray
    gene_pvalues: np.ndarray


def find_changes(
    pools: Pools, profiles: np.ndarray, types: np.ndarray, factors: np.ndarray, n_threads: int
) -> Iterator[Changes]:
    """Test the first columns of the design, one for each of `factors`, in which the levels of one factor are equal."""
    n_terms = len(factors)
    centred = (pools.design - pools.design.mean(axis=0)) / (2 * pools.design.std(axis=0))
    regression = Regression(pools, types, centred[:, :n_terms], centred[:, n_terms:])
    residuals = residuals_at_best_composition(pools, profiles)
    n_values = residuals.size * ((len(types) + 2) * (n_terms + 1) + centred.shape[1])
    chunks = np.array_split(np.arange(len(profiles)), min(1 + n_values // _CHUNK_VALUES, len(profiles)))
    parts = thread_map(lambda genes: regression(profiles[genes], residuals[genes]), chunks, n_threads, "Testing genes")
    scores = Scores(*map(np.concatenate, zip(*parts, strict=True)))

    cohort = pools.rna.mean(axis=0)
    levels, reach = profiles @ cohort, reaches(profiles, cohort)[:, types]
    shifts = np.linalg.lstsq(centred, pools.rna - cohort)[0]
    tests = []
    for term in range(n_terms):
        misjudged = _COMPOSITION_ERROR**2 * (profiles**2 @ shifts[term] ** 2) / levels**2
        tests.append(_test(Scores(*(values[:, term] for values in scores)), misjudged, np.log(levels)))

    # A fold change compares two points of a term's line, which passes through the profile where the type's RNA lies.
    weights = np.column_stack([pools.rna[:, types] ** 2, np.ones(len(centred))]) * pools.sizes[:, None]
    centres = centred.T @ weights / weights.sum(axis=0)
    baselines, reach = np.column_stack([profiles[:, types], levels]), np.column_stack([reach, levels])
    for term, (pvalues, doubts, slopes, variances) in enumerate(tests):
        column, base = pools.design[:, term], baselines
        if np.isin(column.round(6), [0, 1]).all():
            low, high, units = centred[:, term].min(), centred[:, term].max(), 1.0
            for other in np.flatnonzero((factors == factors[term]) & (np.arange(n_terms) != term)):
                moved = (1 - tests[other][1]) * tests[other][2] * reach
                base = base + moved * (centred[:, other].min() - centres[other])
        else:
            low, high, units = centres[term] - 0.25, centres[term] + 0.25, column.std()
        steps = low - centres[term], high - centres[term]
        lower, middle, upper = (
            _log2_ratio(base, (slopes + z * np.sqrt(variances)) * reach, *steps, 0.02 * reach) / units
            for z in (-1, 0, 1)
        )
        gene_pvalues = np.min(np.sort(pvalues) * pvalues.shape[1] / np.arange(1, pvalues.shape[1] + 1), axis=1)  # Simes
        own = np.maximum(pvalues[:, :-2], np.where(doubts > _MAX_DOUBT, doubts, 0)[:, :-1])
        yield Changes(middle[:, :-1], (upper - lower)[:, :-1] / 2, own, middle[:, -1], gene_pvalues)


def _log2_ratio(
    base: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray, floor: np.ndarray
) -> np.ndarray:
    return np.log2(np.maximum(base + slope * high, floor) / np.maximum(base + slope * low, floor))


def _test(
    found: Scores, misjudged: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give each candidate's p-value; then the doubt, slope and its variance of each tested type and the gene."""
    n_candidates, information = found.scores.shape[1], found.information
    moderated = [moderate(found.pooled[:, k], found.degrees[:, k], levels) for k in range(n_candidates)]
    noise, degrees = np.transpose(moderated, (1, 2, 0))
    noise = np.maximum(noise, found.robust)
    systematic = np.column_stack([np.full((len(levels), n_candidates - 1), _TYPE_ERROR**2), misjudged])
    own = np.maximum(np.diagonal(information, axis1=1, axis2=2), 1e-30)
    variances = noise * own + (information**2 @ systematic[..., None])[..., 0]
    t = np.abs(found.scores) / np.sqrt(variances)
    pvalues = 2 * special.stdtr(degrees, -t)

    # Heavy tails make a large t weaker evidence than a normal one, also when types are compared.
    best = t.argmax(axis=1)[:, None]
    noise = np.take_along_axis(noise, best, axis=1)
    spread = noise[..., None] * np.eye(n_candidates) + information * systematic[:, None]
    solved = np.linalg.solve(spread, np.dstack([information, found.scores]))
    doubts, slopes, slope_variances = attribute(solved[:, :-1, -1], solved[:, :-1, :-2])
    doubts[:, -1], slopes[:, -1] = 0, found.scores[:, -1] / own[:, -1]
    slope_variances[:, -1] = variances[:, -1] / own[:, -1] ** 2
    return pvalues, doubts, slopes, slope_variances
