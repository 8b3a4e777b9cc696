"""Run a method on one library: learn from the rows that belong, solve each row, and judge the result."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from scadroit._blocks.block import Block, as_dense, take_columns, view_as_csr
from scadroit._methods._method import Method, Model
from scadroit._model.agreement import Agreement
from scadroit._model.count_model import CountModel
from scadroit._model.learning import Learned, learn
from scadroit._model.outliers import find_outliers
from scadroit._model.problem import Problem
from scadroit._model.settings import Settings
from scadroit._model.support import Support, marker_support


@dataclass(frozen=True)
class Fit:
    """What is learned from a library. With any method, the count model says what the reference leaves unexplained."""

    problem: Problem
    outliers: np.ndarray
    model: Model
    learned: Learned
    support: Support


@dataclass(frozen=True)
class Solution:
    """Estimates for the rows of one library. They are NaN for a row with no counts in the model's genes."""

    proportions: np.ndarray
    fit: np.ndarray
    unexplained: np.ndarray


def fit_library(problem: Problem, method: Method) -> Fit:
    """Run the first stage of a method."""
    outliers = find_outliers(problem, Settings())
    cohort, reference = problem.without(outliers), problem.reference
    model = method.fit(cohort)
    learned = model.learned or learn(cohort, Settings(adapt=False))
    rna, shares = learned.model.cohort @ learned.model.to_types, reference.cpm * (problem.usable / np.float32(1e6))
    support = marker_support(learned.known_totals, rna / learned.size_factors, shares, reference.molecules, Settings())
    return Fit(problem, outliers, model, learned, support)


def solve(fit: Fit, to_fractions: np.ndarray, to_rna: np.ndarray) -> Solution:
    """Read the mixtures once. The two factors turn the model's amounts into the reported fractions, and into RNA."""
    problem, model, learned = fit.problem, fit.model, fit.learned
    counts = None if model.learned is None and learned.model.known.all() else learned.model
    genes = np.append(model.genes, np.setdiff1d(learned.genes, model.genes)) if counts else model.genes
    solver = _Solver(model, counts, genes, learned.genes, Agreement.of(problem, genes), to_fractions, to_rna)
    table = problem.mixtures.select(genes).stack(partial(_solve_block, solver))
    if fit.outliers.any():
        table[fit.outliers, -1] = np.maximum(table[fit.outliers, -1], _beyond_cohort(problem, fit.outliers))
    return Solution(table[:, :-2], table[:, -2], table[:, -1])


@dataclass(frozen=True)
class _Solver:
    model: Model
    counts: CountModel | None
    genes: np.ndarray
    """The columns of the blocks."""
    count_genes: np.ndarray
    agreement: Agreement
    to_fractions: np.ndarray
    to_rna: np.ndarray

    def columns(self, block: Block, genes: np.ndarray) -> Block:
        if np.array_equal(genes, self.genes):
            return block
        targets = np.full(self.genes.max() + 1, -1, np.int32)
        targets[genes] = np.arange(len(genes))
        return take_columns(block, targets[self.genes], len(genes), np.ones(len(block.starts)))


def _solve_block(solver: _Solver, block: Block) -> np.ndarray:
    own, unexplained = solver.columns(block, solver.model.genes), np.zeros(len(block.starts))
    if solver.counts is not None:
        amounts, unexplained = solver.counts.split(solver.counts.solve(solver.columns(block, solver.count_genes)))
    if solver.model.learned is None:
        amounts = solver.model.solve(own)
    totals = amounts @ solver.to_fractions
    totals[(own.ends == own.starts) | (totals <= 0)] = np.nan
    amounts /= totals[:, None]
    fit = solver.agreement(view_as_csr(block), amounts * solver.to_rna)
    return np.column_stack([amounts * solver.to_fractions, fit, unexplained + 0 * totals])


def _beyond_cohort(problem: Problem, outliers: np.ndarray) -> np.ndarray:
    """Give the share of each outlier's RNA that lies above twice the other rows' level."""
    usual, rows = problem.without(outliers).gene_totals[problem.usable], problem.mixtures.take(outliers)
    counts = rows.select(np.flatnonzero(problem.usable)).stack(as_dense)
    return np.maximum(counts / (counts.sum(axis=1, keepdims=True) + 1) - 2 * usual / usual.sum(), 0).sum(axis=1)
