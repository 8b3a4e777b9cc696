"""The second stage of every method: solve each row with the model, and judge the result."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from scadroit._blocks.block import Block, pack
from scadroit._methods._method import Model
from scadroit._model.diagnostics import Judge, judged_profiles, prepare_judge, split_errors
from scadroit._model.problem import Problem


@dataclass(frozen=True)
class Solution:
    """Estimates for the rows of one problem. They are NaN for a row with no counts in the model's genes."""

    proportions: np.ndarray
    fit: np.ndarray
    unexplained: np.ndarray
    split_errors: np.ndarray
    """Types by types."""


def solve(problem: Problem, model: Model, usable: np.ndarray, to_fractions: np.ndarray, to_rna: np.ndarray) -> Solution:
    """Read the mixtures once. The two factors turn the model's amounts into the reported fractions, and into RNA."""
    profiles = judged_profiles(problem, model.genes)
    judge, targets = prepare_judge(problem, model.genes, profiles, usable)
    rows = problem.mixtures.move_columns(targets, len(judge.weights))
    table = rows.stack(partial(_solve_block, model, judge, to_fractions, to_rna), problem.depths)
    return Solution(table[:, :-2], table[:, -2], table[:, -1], split_errors(problem, profiles))


def _solve_block(
    model: Model, judge: Judge, to_fractions: np.ndarray, to_rna: np.ndarray, block: Block, depths: np.ndarray
) -> np.ndarray:
    own = pack(block, len(model.genes))
    amounts = model.solve(own)
    totals = amounts @ to_fractions
    totals[(own.ends == own.starts) | (totals <= 0)] = np.nan
    amounts /= totals[:, None]
    return np.column_stack([amounts * to_fractions, judge(block, amounts * to_rna, depths)])
