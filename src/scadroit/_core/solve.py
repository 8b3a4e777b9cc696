"""The second stage of every method: solve each row with the model."""

from functools import partial

import numpy as np

from scadroit._core.model import Model, Problem
from scadroit._kernels.blocks import Block


def solve_rows(problem: Problem, model: Model, to_fractions: np.ndarray) -> np.ndarray:
    """Give proportions, which are NaN for a row with no counts in the model's genes."""
    return problem.mixtures.select(model.genes).stack(partial(_solve_block, model, to_fractions))


def _solve_block(model: Model, to_fractions: np.ndarray, block: Block) -> np.ndarray:
    amounts = model.solve(block) * to_fractions
    totals = amounts.sum(axis=1, keepdims=True)
    totals[(block.ends == block.starts) | (totals[:, 0] <= 0)] = np.nan
    return amounts / totals
