"""The fitted model, of which proportions, intervals and all later results are questions.

For row `i`, gene `g` and component `c`, the counts `y` have

    mean      m[i, g] = sum over c of x[i, c] * profiles[c, g]
    variance  m[i, g] * (linear[g] + quadratic[g] * m[i, g])

where `x >= 0` is the RNA that each component gave.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from scadroit._blocks.block import Block
from scadroit._model.row_fit import RowModel, fit_rows


@dataclass(frozen=True)
class CountModel:
    """How the counts of one library arise. Blocks have the model's genes as columns."""

    rows: RowModel
    """The components' profiles on this library's platform, and each gene's variance."""
    to_types: np.ndarray
    """Components by types: where a component's RNA is reported."""
    cohort: np.ndarray
    """The mean share of RNA of each component."""
    platform_variance: float
    """Of the genes' log platform factors."""
    scale_variances: np.ndarray
    """Of the log of each type's amounts, through the platform factors that all rows share."""

    @property
    def type_profiles(self) -> np.ndarray:
        """Types by genes: the mean of each type's components."""
        weights = self.to_types.T * (self.cohort + 1e-6)
        return (weights / weights.sum(axis=1, keepdims=True) @ self.rows.profiles).astype(np.float32)

    def take(self, components: np.ndarray) -> CountModel:
        """Give the model of these components alone."""
        rows = self.rows._replace(profiles=self.rows.profiles[components])
        return replace(self, rows=rows, to_types=self.to_types[components], cohort=self.cohort[components])

    def solve(self, block: Block, previous: np.ndarray | None = None) -> np.ndarray:
        """Give the most likely amounts `x`, rows by components."""
        start = (self.cohort + 1 / len(self.cohort)) / 2
        amounts = np.tile(start, (len(block.starts), 1)) if previous is None else previous.copy()
        fit_rows(block, self.rows, amounts, previous is not None)
        return amounts

    def solve_types(self, block: Block) -> np.ndarray:
        """Give the amounts of RNA, rows by types."""
        return self.solve(block) @ self.to_types
