"""How closely the reference, as it is, reproduces each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scadroit._model.problem import Problem
from scadroit._model.sample import count_pairs


@dataclass(frozen=True)
class Agreement:
    """A weighted cosine between counts `y` and fitted shares `m`: `sum(w*y*m) / sqrt(sum(w*y*(y-1)) * sum(w*m**2))`.

    `y * (y - 1)` stands for the squared mean, so that counting noise does not lower it.
    """

    weighted_profiles: np.ndarray
    """Genes by types."""
    weights: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(cls, problem: Problem, genes: np.ndarray) -> Agreement:
        """Prepare for rows of these genes."""
        shares = np.take(problem.reference.cpm, genes, axis=1) / np.float32(1e6)
        weights = 1 / (shares.mean(axis=0) + problem.gene_totals[genes] / problem.depths.sum() + 1e-12)
        weighted = shares * weights
        return cls(np.ascontiguousarray(weighted.T, np.float32), weights.astype(np.float32), weighted @ shares.T)

    def __call__(self, counts: sparse.csr_array, rna: np.ndarray) -> np.ndarray:
        """Give each row's fit from 0 to 1, from its amounts of RNA."""
        product = np.einsum("ik,ik->i", counts @ self.weighted_profiles, rna)
        squares = np.maximum(count_pairs(counts) @ self.weights, 0)
        with np.errstate(all="ignore"):  # rows without an estimate give NaN
            return np.minimum(product / np.sqrt(squares * np.einsum("ik,ik->i", rna @ self.gram, rna)), 1)
