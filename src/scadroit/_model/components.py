"""The reference's types as components of the count model, and the genes to fit them on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scadroit._model.denoising import denoise, twin_groups
from scadroit._model.pair_ranks import UNRANKED, pair_ranks
from scadroit._model.platform import measured_genes
from scadroit._model.problem import Problem
from scadroit._model.settings import Settings
from scadroit._reference.cell_sizes import estimated_cell_sizes
from scadroit._reference.profiles import Profiles, measured_profiles, most_contrasting, without_zeros
from scadroit._reference.reference import Reference
from scadroit._reference.selection import top


def _candidate_genes(reference: Reference, genes: np.ndarray, settings: Settings) -> np.ndarray:
    """Keep the genes that some type has enough counts of, and of those the ones that differ most between types."""
    counts = (reference.mean * reference.n_cells[:, None].astype(np.float32)).max(axis=0)[genes]
    counted = genes[(counts >= settings.min_counts) | top(counts, settings.candidates[0])]
    return most_contrasting(reference, counted, settings.candidates[1])


def known_components(problem: Problem, settings: Settings) -> tuple[Profiles, np.ndarray]:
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


def genes_for_rows(problem: Problem, profiles: Profiles, settings: Settings) -> Profiles:
    """Keep the genes that best separate some pair of types at the rows' depth, against the other types' background."""
    if len(profiles.genes) <= settings.n_genes:
        return profiles
    shares = profiles.shares
    noise = shares / problem.depth + profiles.variances + (settings.ranking_cv * shares) ** 2
    noise += (settings.ranking_background * shares.mean(axis=0)) ** 2
    return profiles.take(np.flatnonzero(pair_ranks(shares, noise, settings.n_genes, problem.n_threads) < UNRANKED))


def with_genes(profiles: Profiles, genes: np.ndarray, shares: np.ndarray, molecules: np.ndarray) -> Profiles:
    """Add these genes, whose `shares` were too low in every type to be denoised."""
    added = genes, shares, shares / molecules[:, None], np.full(len(genes), np.median(profiles.dispersions))
    pairs = zip(vars(profiles).values(), added, strict=True)
    return Profiles(*(np.concatenate([old, new], axis=-1, dtype=old.dtype) for old, new in pairs))
