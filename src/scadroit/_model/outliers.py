"""Find the rows that do not belong to their cohort, so that nothing is learned from them."""

from __future__ import annotations

import numpy as np

from scadroit._blocks.block import as_dense
from scadroit._model.problem import BULK_DEPTH, Problem
from scadroit._model.settings import Settings
from scadroit._reference.selection import top


def find_outliers(problem: Problem, settings: Settings) -> np.ndarray:
    """Mask the rows that differ from the rest in genes that all types share, which no composition can explain.

    A row's distance is the variance of `log(count / cohort's level)` over those genes, less counting noise. Only bulk
    samples and rows that outweigh many others are judged: a spot has too few counts to tell, or to do harm.
    """
    outliers = np.zeros(len(problem.depths), bool)
    judged = np.flatnonzero(problem.depths >= min(BULK_DEPTH, max(10 * problem.depth, problem.depths.sum() / 100)))
    if len(outliers) < settings.min_cohort or not len(judged):
        return outliers
    cpm = np.take(problem.reference.cpm, problem.genes, axis=1)
    lowest, highest = cpm.min(axis=0), cpm.max(axis=0) + 1e-9
    even = top(lowest**2 / highest * (settings.even_fold * lowest > highest), settings.n_even_genes)
    if even.sum() < settings.n_even_genes / 10:
        return outliers
    genes = problem.genes[even]
    counts = problem.mixtures.take(judged).select(genes).stack(as_dense, description="Screening")
    mostly_judged = 2 * len(judged) > len(outliers)
    if mostly_judged:
        level = np.median(counts / (counts.sum(axis=1, keepdims=True) + 1), axis=0)
    else:
        level = np.maximum(problem.gene_totals[genes] - counts.sum(axis=0), 0)
    expected = counts.sum(axis=1, keepdims=True) * level / max(level.sum(), 1e-30)
    distances = np.var(np.log((counts + 1) / (expected + 1)), axis=1) - np.mean(expected / (expected + 1) ** 2, axis=1)
    usual = np.median(distances) if mostly_judged else 0
    outliers[judged] = distances > max(settings.outlier_variance, settings.outlier_fold * usual)
    return outliers
