"""Learn the count model: from the reference, and then from the mixtures."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.rows import Rows, join_lists
from scadroit._model.count_model import CountModel
from scadroit._model.denoising import denoise, twin_groups
from scadroit._model.pair_ranks import UNRANKED, pair_ranks
from scadroit._model.platform import Platform, fit_platform, measured_genes
from scadroit._model.problem import Problem
from scadroit._model.row_fit import RowModel, residual_sums
from scadroit._model.settings import Settings
from scadroit._reference.cell_sizes import estimated_cell_sizes
from scadroit._reference.profiles import Profiles, measured_profiles, most_contrasting, without_zeros
from scadroit._reference.reference import Reference
from scadroit._reference.selection import top


def learn(problem: Problem, settings: Settings) -> tuple[CountModel, np.ndarray, np.ndarray]:
    """Give the model, its genes and their platform factors."""
    profiles, to_types = _group_profiles(problem, settings)
    platform = _fit_platform(problem, profiles, settings)
    if not problem.genes_given:
        profiles = _genes_for_rows(problem, profiles, settings)
    totals = problem.gene_totals[profiles.genes]
    factors = platform.factors(totals, profiles, settings) if settings.correct_platform else np.ones(len(totals))
    cohort = platform.amounts / platform.amounts.sum()
    rows = _row_model(problem, profiles.shares * factors, profiles.dispersions, cohort, settings)
    model = CountModel(rows, to_types, cohort, platform.variance, platform.scale_variances[to_types.argmax(axis=0)])
    if settings.adapt:
        values_per_row = -np.expm1(-totals / len(problem.depths)).sum()
        sample = problem.sample(int(np.clip(settings.sample_values / max(values_per_row, 1), *settings.sample_rows)))
        model = _adapt(model, sample.select(profiles.genes).cached(), settings)
    return model, profiles.genes, factors


def _candidate_genes(reference: Reference, genes: np.ndarray, settings: Settings) -> np.ndarray:
    """Keep the genes that some type has enough counts of, and of those the ones that differ most between types."""
    counts = (reference.mean * reference.n_cells[:, None].astype(np.float32)).max(axis=0)[genes]
    counted = genes[(counts >= settings.min_counts) | top(counts, settings.candidates[0])]
    return most_contrasting(reference, counted, settings.candidates[1])


def _group_profiles(problem: Problem, settings: Settings) -> tuple[Profiles, np.ndarray]:
    """Give one profile for each group of twins, and the weights that split a group into equal numbers of cells."""
    reference = problem.reference
    genes = problem.genes if problem.genes_given else _candidate_genes(reference, problem.genes, settings)
    measured = measured_profiles(reference, genes)
    measured = measured.take(np.flatnonzero(measured_genes(problem.gene_totals[genes], measured.shares, settings)))
    groups = twin_groups(reference, measured, settings)
    to_types = (groups == np.arange(groups.max() + 1)[:, None]) * estimated_cell_sizes(reference)
    to_types /= to_types.sum(axis=1, keepdims=True)
    profiles = denoise(reference, measured, settings) if settings.denoise else without_zeros(reference, measured)
    merge = to_types.astype(np.float32)
    return replace(profiles, shares=merge @ profiles.shares, variances=merge**2 @ profiles.variances), to_types


def _fit_platform(problem: Problem, profiles: Profiles, settings: Settings) -> Platform:
    """Lean on the best markers: the many weak ones share their platform effects, and would outvote them."""
    noise = settings.marker_noise_weight * profiles.variances + (settings.marker_cv * profiles.shares) ** 2
    ranks = pair_ranks(profiles.shares, noise, settings.n_genes, problem.n_threads)
    markers = np.flatnonzero(ranks < UNRANKED)
    weights = 1 / (1 + ranks[markers] / settings.quarter_weight_rank) ** 2
    return fit_platform(problem.gene_totals[profiles.genes[markers]], profiles.take(markers), weights, settings)


def _genes_for_rows(problem: Problem, profiles: Profiles, settings: Settings) -> Profiles:
    """Keep the genes that best separate some pair of types at the rows' depth, against the other types' background."""
    if len(profiles.genes) <= settings.n_genes:
        return profiles
    shares = profiles.shares
    noise = shares / problem.depth + profiles.variances + (settings.ranking_cv * shares) ** 2
    noise += (settings.ranking_background * shares.mean(axis=0)) ** 2
    return profiles.take(np.flatnonzero(pair_ranks(shares, noise, settings.n_genes, problem.n_threads) < UNRANKED))


def _row_model(
    problem: Problem, shares: np.ndarray, dispersions: np.ndarray, cohort: np.ndarray, settings: Settings
) -> RowModel:
    """Set each gene's variance from counting, from differences between cells, and from errors in the profiles."""
    typical_share = cohort @ shares**2 / (cohort @ shares)
    counts_per_cell = settings.default_cell_counts
    if problem.reference.unit == "counts":
        counts_per_cell = min(problem.depth, settings.captured_share * problem.reference.cell_sizes.mean())
    linear, quadratic = (
        1 + dispersions * typical_share * counts_per_cell,
        np.full(len(dispersions), settings.profile_cv**2),
    )
    if not problem.deep:
        linear, quadratic = linear + quadratic * typical_share * problem.depth / 2, 0 * quadratic
    shares, linear, quadratic = (np.ascontiguousarray(values, np.float32) for values in (shares, linear, quadratic))
    return RowModel(shares, linear, quadratic, settings.pseudocount, problem.deep)


def _adapt(model: CountModel, sample: Rows, settings: Settings) -> CountModel:
    """Alternate between fitting the rows, and updating variances and profiles from their residuals."""
    prior, n_types = model.rows, len(model.cohort)
    spread: np.ndarray | float = 1.0
    previous: list[np.ndarray] = []
    for _ in range(settings.adapt_rounds):
        parts, sums = sample.sum(partial(_fit_block, model), *previous, combine=join_lists, description="Adapting")
        previous = [np.concatenate(parts)]
        sums[:-1] *= spread  # back to the prior's weights
        credited, exposure, squares, n_rows = sums[:n_types], sums[n_types:-2], sums[-2], sums[-1]
        # Each gene's variance is scaled by its mean squared residual, with the mean of all genes as one more row.
        spread = (squares + squares.sum() / n_rows.sum() + 1e-6) / (n_rows + 1)
        # The posterior mean under a gamma prior around the reference's profile.
        trust = settings.adapt_cv**2 / spread / (1 + len(sample) / n_types / settings.adapt_rows_per_type)
        rows = prior._replace(
            profiles=((1 + trust * credited) / (1 / prior.profiles + trust * exposure)).astype(np.float32),
            linear=(prior.linear * spread).astype(np.float32),
            quadratic=(prior.quadratic * spread).astype(np.float32),
        )
        model = replace(model, rows=rows)
    return model


def _fit_block(
    model: CountModel, block: Block, previous: np.ndarray | None = None
) -> tuple[list[np.ndarray], np.ndarray]:
    amounts = model.solve(block, previous)
    return [amounts], residual_sums(block, model.rows, amounts)
