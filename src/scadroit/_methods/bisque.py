"""Bisque (Jew et al. 2020), as the CSCD paper describes it: each gene is moved onto the donors' mean and spread."""

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import kernel
from scadroit._methods._centring import (
    MILLION,
    centred_model,
    cpm_profiles,
    donor_fractions,
    expressed,
    require_samples,
)
from scadroit._methods._method import Method, Model, NotApplicableError
from scadroit._model.problem import Problem

_MIN_SAMPLES = 2
_CONSTANT = 1e-12  # a variance below this share of the squared mean is the rounding of float32 values


@kernel
def _share_powers(block: Block) -> np.ndarray:
    """Sum the powers 0, 1 and 2 of each gene's share over the rows that have counts, in double precision."""
    sums, n_filled = np.zeros((3, block.n_columns)), 0
    for i in range(len(block.starts)):
        total = 0.0
        for p in range(block.starts[i], block.ends[i]):
            total += block.data[p]
        n_filled += total > 0
        for p in range(block.starts[i], block.ends[i]):
            share = block.data[p] / total
            sums[1, block.indices[p]] += share
            sums[2, block.indices[p]] += share * share
    sums[0] = n_filled
    return sums


def fit(problem: Problem) -> Model:
    """Learn each gene's mean and spread in the cohort, in one pass."""
    fractions, kept = donor_fractions("Bisque", problem), expressed(problem)
    genes, profiles = problem.genes[kept], cpm_profiles(problem, problem.genes)[kept]
    n_samples, sums, squares = problem.mixtures.select(genes).sum(_share_powers)
    require_samples("Bisque", int(n_samples.max(initial=0)), _MIN_SAMPLES)
    mean = MILLION * sums / n_samples
    variance = MILLION**2 * squares / n_samples - mean**2
    varies = variance > _CONSTANT * mean**2
    if not varies.any():
        raise NotApplicableError("Bisque needs samples that differ, but these are copies. Use the default method.")
    slopes = np.sqrt(np.divide((fractions @ profiles.T).var(axis=0), variance, out=np.zeros(len(genes)), where=varies))
    return centred_model(genes, profiles, fractions, mean, lambda matrix: slopes[:, None] * matrix, {})


METHOD = Method(fit, "cells")
