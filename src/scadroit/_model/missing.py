"""Find the markers of a type that the reference lacks, and how much RNA each of their counts stands for.

`docs/missing_types.md` has the method, and how well it does.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from scadroit._blocks.block import Block, as_dense, column_sums, row_products
from scadroit._blocks.rows import Rows
from scadroit._model.diagnostic_sums import excess_sums
from scadroit._model.platform import fit_platform
from scadroit._model.problem import Problem
from scadroit._model.settings import Settings
from scadroit._reference.profiles import Profiles, sample_sizes, without_zeros
from scadroit._reference.selection import top

_N_SEEDS, _N_MARKERS, _N_KNOWN_MARKERS = 100, 60, 10
_SAMPLE_VALUES, _SAMPLE_ROWS = 800_000, (100, 2000)
_MIN_CONTRAST = 1.5  # of a marker, between the rows that are rich and poor in the missing type
_MASS_POWER, _ROW_STRENGTH = 0.75, 0.3  # how a seed's strength grows with its excess, and what that of single rows adds
_EVIDENCE_FOLD = 3  # over the highest known type
_FULL_EVIDENCE = 0.01
# Added for each unit of platform variance. Platform factors cancel between rows, but not against the reference.
_DOUBT_BETWEEN_ROWS, _DOUBT_AGAINST_REFERENCE = 0.2, 1.5


@dataclass(frozen=True)
class Signs:
    """Arrays over the reference's genes."""

    foreign: np.ndarray
    """Mask of the genes of which the mixtures hold far more than the reference's types can supply."""
    foreign_gain: float
    """The unexplained RNA that one count too many in a foreign gene stands for."""
    marker_gains: np.ndarray
    """The same for the markers of a type that varies between rows, and 0 for other genes."""


@dataclass(frozen=True)
class _Cohort:
    """The mixtures beside the reference's types. Here and below, a share is one of the RNA in usable genes."""

    problem: Problem
    usable: np.ndarray
    observed: np.ndarray
    """Each gene's share in the sum of all rows."""
    known: np.ndarray
    """Its shares in the types."""
    ceiling: np.ndarray
    """The highest of those."""
    known_markers: np.ndarray
    platform_variance: float

    def remainder(self, rich: np.ndarray, poor: np.ndarray, genes: np.ndarray, quantile: float = 0.5) -> np.ndarray:
        """Take from `rich` as much of `poor` as the known markers show, and give the shares of `genes` in the rest."""
        seen, kept = self.known_markers[poor[self.known_markers] > 0], 1.0
        if len(seen):
            ratios, weights = rich[seen] / poor[seen], np.sqrt(poor[seen])
            kept = min(np.quantile(ratios, quantile, weights=weights, method="inverted_cdf"), 1)
        rest = np.maximum(rich[genes] - kept * poor[genes], 1e-12)
        return rest / max(1 - kept, rest.sum(), 1e-12)


def find_signs(problem: Problem, profiles: Profiles, usable: np.ndarray, coverages: np.ndarray) -> Signs:
    """Compare the sum of all rows with the reference, and the rows richest in foreign genes with the poorest."""
    reference, totals = problem.reference, problem.gene_totals
    profiles, molecules = without_zeros(reference, profiles), sample_sizes(reference)[1]
    platform = fit_platform(totals[profiles.genes], profiles, np.ones(len(profiles.genes)), Settings())
    molecule = platform.amounts @ (1 / molecules[:, 0])  # what one count in each type would add
    expected = np.einsum("k,kg->g", platform.amounts.astype(np.float32), reference.cpm) / 1e6 + molecule + 1e-9
    limits = expected * np.maximum(np.exp(2.5 * np.sqrt(platform.variance + molecule / expected)), 2)
    limits += 4 * np.sqrt(limits) + 2
    foreign = usable & (totals > limits)
    genes = np.flatnonzero(foreign)

    observed, fitted = (values * usable / values[usable].sum() for values in (totals, expected))
    known = reference.cpm * (1e-6 / coverages[:, None]).astype(np.float32)
    known += 0.5 / molecules
    specificity = profiles.shares / (profiles.shares.sum(axis=0) + 3 / problem.depth + 1e-4)
    known_markers = profiles.genes[np.any([top(scores, _N_KNOWN_MARKERS) for scores in specificity], axis=0)]
    cohort = _Cohort(problem, usable, observed, known, known.max(axis=0), known_markers, platform.variance)

    strengths = np.zeros(len(totals))
    strengths[genes] = np.log(totals[genes] / limits[genes]) ** 2 * (totals - expected)[genes] ** _MASS_POWER
    gains = _marker_gains(cohort, strengths) if len(problem.depths) > 1 else np.zeros(len(totals))
    if not len(genes):
        return Signs(foreign, 1, gains)
    profile = cohort.remainder(observed, fitted, genes)
    steady = profile * (gains[genes] == 0)  # the markers' excess has its own, better scale
    credit = _credit(steady, cohort.ceiling[genes], _DOUBT_AGAINST_REFERENCE * platform.variance)
    return Signs(foreign, max(credit / profile.sum(), 1), gains)


def _credit(profile: np.ndarray, ceiling: np.ndarray, doubt: float) -> float:
    """Say from 0 to 1 how far a profile is believed to be a type of its own, rather than a known one gone astray."""
    evidence = profile * np.log(np.maximum(profile / (_EVIDENCE_FOLD * ceiling), 1))
    beyond_best = evidence.sum() - evidence.max()  # any one gene may be a quirk of a donor or a platform
    return min(max(beyond_best / (_FULL_EVIDENCE + doubt), np.maximum(profile - ceiling, 0).sum()), 1)


def _marker_gains(cohort: _Cohort, strengths: np.ndarray) -> np.ndarray:
    """Score a sample of rows by the genes in excess, learn markers from the scores, and repeat with those markers."""
    problem, usable = cohort.problem, cohort.usable
    sample = problem.sample(int(np.clip(_SAMPLE_VALUES / problem.n_detected.mean(), *_SAMPLE_ROWS)))
    depths = problem.depths[np.searchsorted(problem.mixtures.index, sample.index)]
    scales = problem.depths.sum() / problem.gene_totals[usable].sum() / depths
    sample, trust = sample.cached(), np.minimum(depths / np.median(depths), 1)
    # The sum of all rows dilutes the markers of a rare type, which only single rows show.
    beyond = sample.sum(partial(excess_sums, _EVIDENCE_FOLD * cohort.ceiling), 1 / scales, description="Judging")
    strengths = strengths + _ROW_STRENGTH * (usable * beyond * problem.depths.sum() / depths.sum()) ** _MASS_POWER
    if not strengths.any():
        return strengths
    gains = _leading_genes(sample, scales, strengths * top(strengths, _N_SEEDS))
    for _ in range(2):
        scores = sample.stack(partial(row_products, matrix=gains[:, None]), description="Judging")[:, 0] * scales
        scores = np.maximum(scores - np.quantile(scores, 0.25), 0)
        if not scores.any():
            return 0 * gains
        pools = trust * scores, trust * (1 - scores / scores.max()) ** 8
        rich, poor = usable * sample.sum(_pool, *(scales * pool / pool.sum() for pool in pools), description="Judging")
        gains = _contrast(cohort, rich, poor)
    return gains


def _leading_genes(sample: Rows, scales: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Weigh the genes of the strongest group that rises and falls together."""
    seeds = np.flatnonzero(strengths)
    shares = sample.select(seeds).stack(as_dense, description="Judging") * scales[:, None]
    units = np.sqrt(strengths[seeds]) / (shares.std(axis=0) + 1e-3 * shares.mean(axis=0) + 1e-12) * shares.any(axis=0)
    centred = (shares - shares.mean(axis=0)) * units
    loadings = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    weights = np.zeros(len(strengths))
    weights[seeds] = np.maximum(loadings * np.sign(loadings.sum()), 0) * units
    return weights


def _contrast(cohort: _Cohort, rich: np.ndarray, poor: np.ndarray) -> np.ndarray:
    """Give gains to the genes that the rich rows' remainder expresses more than any known type does."""
    gains, genes = np.zeros(len(rich)), np.flatnonzero(rich > _MIN_CONTRAST * poor)
    # Below the median, as the missing type expresses some of the known markers too.
    profile, ceiling = cohort.remainder(rich, poor, genes, 0.45), np.maximum(cohort.ceiling, poor)[genes]
    observed = cohort.observed[genes]
    noise = observed / cohort.problem.depth + 0.1 * observed**2 + cohort.known.mean(axis=0)[genes] ** 2
    chosen = top((profile > ceiling) * profile**2 / noise, _N_MARKERS)
    if chosen.any():
        genes, profile, weights = genes[chosen], profile[chosen], (profile / noise)[chosen]
        credit = _credit(profile, ceiling[chosen], _DOUBT_BETWEEN_ROWS * cohort.platform_variance)
        gains[genes] = weights * credit / (weights @ (profile - poor[genes]))
    return gains


def _pool(block: Block, *row_weights: np.ndarray) -> np.ndarray:
    return np.stack([column_sums(block, weights) for weights in row_weights])
