"""Weighted non-negative ridge regression, when all rows share the design and the weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scadroit._blocks.block import Block, row_products
from scadroit._model.nnls import solve_nonnegative, solve_one_nonnegative


@dataclass(frozen=True)
class LeastSquares:
    """Minimises `sum(weights * (y - design @ x)**2) + penalty * sum(x**2)` over `x >= 0`."""

    gram: np.ndarray
    weighted_design: np.ndarray
    rna_per_unit: np.ndarray

    @classmethod
    def build(cls, design: np.ndarray, weights: np.ndarray, rna_per_unit: np.ndarray, ridge: float = 0) -> LeastSquares:
        """Take a design of genes by types. The penalty is `ridge` times the median diagonal of the Gram matrix."""
        weighted = np.ascontiguousarray(design * weights[:, None], dtype=np.float64)
        gram = weighted.T @ design
        return cls(gram + ridge * np.median(gram.diagonal()) * np.eye(len(gram)), weighted, rna_per_unit)

    def coefficients(self, values: np.ndarray) -> np.ndarray:
        """Solve for one dense vector."""
        return solve_one_nonnegative(self.gram, values @ self.weighted_design)

    def __call__(self, block: Block) -> np.ndarray:
        """Give each row's amount of RNA from each type."""
        return solve_nonnegative(self.gram, row_products(block, self.weighted_design)) * self.rna_per_unit
