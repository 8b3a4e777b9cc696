"""The default method: a likelihood for counts, on profiles that are denoised and then adapted to the mixtures.

`docs/methods/likelihood.md` has the equations, and what each step is worth.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scadroit._core import profiles as reference_profiles
from scadroit._core.model import CountModel, Method, Model, Problem
from scadroit._core.platform import Platform, fit_platform, measured_genes
from scadroit._core.profiles import PROFILE_CV, Profiles, pair_ranks
from scadroit._core.rows import Rows, join_lists
from scadroit._core.sizes import estimated_cell_sizes
from scadroit._kernels.blocks import Block
from scadroit._kernels.likelihood import RowModel, fit_rows, residual_sums
from scadroit._kernels.pair_ranks import UNRANKED

N_GENES = 1500
QUARTER_WEIGHT_RANK = 6  # in the platform fit, a gene of this rank has a quarter of the weight of the best
PSEUDOCOUNT = 0.2
ADAPT_ROUNDS = 4
ADAPT_CV = 0.15  # how far a type's profile is expected to differ from the reference's, beyond the platform factor
_ADAPT_ROWS_PER_TYPE = 100  # more rows than this add little weight, as their errors are shared
_SAMPLE_VALUES, _SAMPLE_ROWS = 400_000, (200, 3000)


@dataclass(frozen=True)
class _Solver:
    rows: RowModel
    cohort: np.ndarray
    """The mean share of RNA of each type."""
    members: np.ndarray
    """Groups of twins by types: how a group's RNA is split."""

    def group_amounts(self, block: Block, previous: np.ndarray | None = None) -> np.ndarray:
        start = (self.cohort + 1 / len(self.cohort)) / 2
        amounts = np.tile(start, (len(block.starts), 1)) if previous is None else previous.copy()
        fit_rows(block, self.rows, amounts, previous is not None)
        return amounts

    def __call__(self, block: Block) -> np.ndarray:
        amounts = self.group_amounts(block)
        return amounts if len(self.members) == self.members.shape[1] else amounts @ self.members


def fit(problem: Problem, *, denoise: bool = True, correct_platform: bool = True, adapt: bool = True) -> Model:
    """Learn the profiles and each gene's variance, from the reference and then from the mixtures."""
    profiles, members = _group_profiles(problem, denoise)
    platform = _fit_platform(problem, profiles)
    if not problem.genes_given:
        profiles = _genes_for_rows(problem, profiles)
    totals = problem.gene_totals[profiles.genes]
    factors = platform.factors(totals, profiles) if correct_platform else np.ones(len(totals))
    cohort = platform.amounts / platform.amounts.sum()
    solver = _Solver(_row_model(problem, profiles.shares * factors, profiles.dispersions, cohort), cohort, members)
    if adapt:
        values_per_row = -np.expm1(-totals / len(problem.depths)).sum()
        sample = problem.sample(int(np.clip(_SAMPLE_VALUES / max(values_per_row, 1), *_SAMPLE_ROWS)))
        solver = _adapt(solver, sample.select(profiles.genes).cached())

    group_of_type = members.argmax(axis=0)
    rows = solver.rows._replace(profiles=solver.rows.profiles[group_of_type])
    counts = CountModel(rows, platform.variance, platform.scale_variances[group_of_type])
    params = {"denoise": denoise, "correct_platform": correct_platform, "adapt": adapt}
    return Model(profiles.genes, solver, 1 / rows.linear, factors, params, counts)


def _group_profiles(problem: Problem, denoise: bool) -> tuple[Profiles, np.ndarray]:
    """Give one profile for each group of twins, and the weights that split a group into equal numbers of cells."""
    reference = problem.reference
    genes = problem.genes if problem.genes_given else reference_profiles.candidate_genes(reference, problem.genes)
    measured = reference_profiles.measured_profiles(reference, genes)
    measured = measured.take(np.flatnonzero(measured_genes(problem.gene_totals[genes], measured.shares)))
    groups = reference_profiles.twin_groups(reference, measured)
    members = (groups == np.arange(groups.max() + 1)[:, None]) * estimated_cell_sizes(reference)
    members /= members.sum(axis=1, keepdims=True)
    profiles = (reference_profiles.denoise if denoise else reference_profiles.without_zeros)(reference, measured)
    merge = members.astype(np.float32)
    return replace(profiles, shares=merge @ profiles.shares, variances=merge**2 @ profiles.variances), members


def _fit_platform(problem: Problem, profiles: Profiles) -> Platform:
    """Lean on the best markers: the many weak ones share their platform effects, and would outvote them."""
    noise = 2.5 * profiles.variances + (0.35 * profiles.shares) ** 2
    ranks = pair_ranks(profiles.shares, noise, N_GENES, problem.n_threads)
    markers = np.flatnonzero(ranks < UNRANKED)
    weights = 1 / (1 + ranks[markers] / QUARTER_WEIGHT_RANK) ** 2
    return fit_platform(problem.gene_totals[profiles.genes[markers]], profiles.take(markers), weights)


def _genes_for_rows(problem: Problem, profiles: Profiles) -> Profiles:
    """Keep the genes that best separate some pair of types at the rows' depth, against the other types' background."""
    if len(profiles.genes) <= N_GENES:
        return profiles
    shares = profiles.shares
    noise = shares / problem.depth + profiles.variances + (0.15 * shares) ** 2 + (0.7 * shares.mean(axis=0)) ** 2
    return profiles.take(np.flatnonzero(pair_ranks(shares, noise, N_GENES, problem.n_threads) < UNRANKED))


def _row_model(problem: Problem, shares: np.ndarray, dispersions: np.ndarray, cohort: np.ndarray) -> RowModel:
    """Set each gene's variance from counting, from differences between cells, and from errors in the profiles."""
    typical_share = cohort @ shares**2 / (cohort @ shares)
    counts_per_cell = (
        min(problem.depth, problem.reference.cell_sizes.mean() / 3) if problem.reference.unit == "counts" else 1e3
    )
    linear, quadratic = 1 + dispersions * typical_share * counts_per_cell, np.full(len(dispersions), PROFILE_CV**2)
    if not problem.deep:
        linear, quadratic = linear + quadratic * typical_share * problem.depth / 2, 0 * quadratic
    shares, linear, quadratic = (np.ascontiguousarray(values, np.float32) for values in (shares, linear, quadratic))
    return RowModel(shares, linear, quadratic, PSEUDOCOUNT, problem.deep)


def _adapt(solver: _Solver, sample: Rows) -> _Solver:
    """Alternate between fitting the rows, and updating variances and profiles from their residuals."""
    prior, n_types = solver.rows, len(solver.cohort)
    spread: np.ndarray | float = 1.0
    previous: list[np.ndarray] = []
    for _ in range(ADAPT_ROUNDS):
        parts, sums = sample.sum(partial(_fit_block, solver), *previous, combine=join_lists, description="Adapting")
        previous = [np.concatenate(parts)]
        sums[:-1] *= spread  # back to the prior's weights
        credited, exposure, squares, n_rows = sums[:n_types], sums[n_types:-2], sums[-2], sums[-1]
        # Each gene's variance is scaled by its mean squared residual, with the mean of all genes as one more row.
        spread = (squares + squares.sum() / n_rows.sum() + 1e-6) / (n_rows + 1)
        # The posterior mean under a gamma prior around the reference's profile.
        trust = ADAPT_CV**2 / spread / (1 + len(sample) / n_types / _ADAPT_ROWS_PER_TYPE)
        rows = prior._replace(
            profiles=((1 + trust * credited) / (1 / prior.profiles + trust * exposure)).astype(np.float32),
            linear=(prior.linear * spread).astype(np.float32),
            quadratic=(prior.quadratic * spread).astype(np.float32),
        )
        solver = replace(solver, rows=rows)
    return solver


def _fit_block(
    solver: _Solver, block: Block, previous: np.ndarray | None = None
) -> tuple[list[np.ndarray], np.ndarray]:
    amounts = solver.group_amounts(block, previous)
    return [amounts], residual_sums(block, solver.rows, amounts)


METHOD = Method(fit, "rna", estimated_cell_sizes)
