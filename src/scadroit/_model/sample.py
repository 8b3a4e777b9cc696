"""The rows that the count model is learned from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scadroit._blocks.block import Block, view_as_csr
from scadroit._model.problem import Problem
from scadroit._model.settings import Settings


@dataclass(frozen=True)
class Sample:
    """A bounded number of rows, in memory. Genes are numbered as in the reference, and unusable ones are empty."""

    counts: sparse.csr_array
    depths: np.ndarray
    """Total of each row, over all its genes."""
    totals: np.ndarray
    """The same over the usable genes."""
    weights: np.ndarray
    """How precise each row is, with a mean of 1."""

    @classmethod
    def draw(cls, problem: Problem, n_values_per_row: float, settings: Settings) -> Sample:
        """Read as many rows as hold `sample_values` of the values that will be fitted."""
        rows = problem.sample(int(np.clip(settings.sample_values / max(n_values_per_row, 1), *settings.sample_rows)))
        depths = problem.depths[np.searchsorted(problem.mixtures.index, rows.index)]
        rows = rows.move_columns(np.where(problem.usable, np.arange(rows.n_columns), -1), rows.n_columns)
        counts = sparse.vstack(rows.sum(_as_list, description="Sampling"), format="csr")
        totals = counts @ np.ones(counts.shape[1], np.float32) + 0.5
        weights = 1 / (1 / totals + 1 / settings.saturating_depth)
        return cls(counts, depths, totals, weights / weights.mean())

    def __len__(self) -> int:
        return len(self.depths)

    def pool(self, row_weights: np.ndarray) -> np.ndarray:
        """Give the weighted mean of the rows' shares of each gene, for each column of weights."""
        row_weights = row_weights * self.weights[:, None]
        return (self.counts.T @ (row_weights / row_weights.sum(axis=0) / self.totals[:, None]).astype(np.float32)).T

    def variance(self) -> np.ndarray:
        """Give the variance of each gene's share. It leaves out counting noise."""
        per_count = (self.weights / self.totals**2 / len(self)).astype(np.float32)
        return np.maximum(count_pairs(self.counts).T @ per_count - self.mean**2, 0)

    def shares(self, genes: np.ndarray) -> np.ndarray:
        """Give rows by these genes, as shares of each row."""
        return self.counts[:, genes].toarray() / self.totals[:, None]

    @cached_property
    def mean(self) -> np.ndarray:
        """Each gene's mean share."""
        return self.pool(np.ones((len(self), 1)))[0] + 1e-12

    @property
    def one_count(self) -> float:
        """The share that one count stands for in a typical row."""
        return float(np.mean(self.weights / self.totals))

    @cached_property
    def evening(self) -> np.ndarray:
        """A weight for each gene, under which a few abundant genes cannot make up a row's total."""
        return 1 / (1 + self.mean * np.count_nonzero(self.mean > 1e-9) / 3)


def count_pairs(counts: sparse.csr_array) -> sparse.csr_array:
    """Give `y * (y - 1)`, which stands for the squared mean of `y`."""
    return sparse.csr_array((counts.data * (counts.data - 1), counts.indices, counts.indptr), counts.shape)


def _as_list(block: Block) -> list[sparse.csr_array]:
    return [view_as_csr(block)]
