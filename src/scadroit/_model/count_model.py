"""The fitted model, of which proportions, intervals and all later results are questions.

For row `i`, gene `g` and component `c`, the counts `y` have

    mean      m[i, g] = sum over c of x[i, c] * profiles[c, g]
    variance  m[i, g] * (linear[g] + quadratic[g] * m[i, g])

where `x >= 0` is the RNA that each component gave. A component is a type of the reference, several types that it cannot
tell apart, or a type that it lacks. Each profile includes the background that comes with any RNA on this platform.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from scadroit._blocks.block import Block
from scadroit._model.row_fit import RowModel, costs_of, fit_rows


@dataclass(frozen=True)
class CountModel:
    """How the counts of one library arise. Blocks have the model's genes as columns."""

    rows: RowModel
    """The components' profiles on this library's platform, and each gene's variance."""
    to_types: np.ndarray
    """Components by types: where a component's RNA is reported. An unknown type has a row of zeros."""
    cohort: np.ndarray
    """The mean share of RNA of each component."""
    surcharges: np.ndarray
    """A prior against each component, as the part by which the RNA that it is expected to give is raised."""
    platform_variance: float
    """Of the genes' log platform factors."""

    @property
    def known(self) -> np.ndarray:
        """Mask of the components that are types of the reference."""
        return self.to_types.any(axis=1)

    @property
    def type_profiles(self) -> np.ndarray:
        """Types by genes: the mean of each type's components."""
        weights = self.to_types.T * (self.cohort + 1e-6)
        return (weights / weights.sum(axis=1, keepdims=True) @ self.rows.profiles).astype(np.float32)

    def take(self, components: np.ndarray) -> CountModel:
        """Give the model of these components alone."""
        rows = self.rows._replace(profiles=self.rows.profiles[components])
        per_component = {name: getattr(self, name)[components] for name in ("to_types", "cohort", "surcharges")}
        return replace(self, rows=rows, **per_component)

    def solve(self, block: Block, previous: np.ndarray | None = None, *, rough: bool = False) -> np.ndarray:
        """Give the most likely amounts `x`, rows by components. If `rough`, to within a part of their error."""
        start, raised = (self.cohort + 1 / len(self.cohort)) / 2, 1 + self.surcharges
        amounts = np.tile(start, (len(block.starts), 1)) if previous is None else previous / raised
        fit_rows(block, self.rows, costs_of(self.rows) * raised, amounts, previous is not None, rough=rough)
        amounts *= raised  # the surcharge chooses between components, and must not shrink the chosen one
        return amounts

    def split(self, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's RNA of each type, and its unexplained share."""
        totals = amounts.sum(axis=1)
        if self.known.all():
            return amounts @ self.to_types, np.zeros(len(amounts))
        # A row of nothing but an unknown type still gets proportions: those of its cohort.
        types = (amounts + 1e-9 * totals[:, None] * self.cohort) @ self.to_types
        return types, amounts[:, ~self.known].sum(axis=1) / np.maximum(totals, 1e-30)

    def solve_types(self, block: Block) -> np.ndarray:
        """Give the amounts of RNA, rows by types."""
        return self.split(self.solve(block))[0]
