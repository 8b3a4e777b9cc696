"""Everything that the methods know about the labelled cells."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

type Unit = Literal["counts", "normalized", "bulk"]

STATISTICS = ("mean", "variance", "residual_variance", "dispersion", "cpm", "detected", "log_mean", "log_variance")
"""The fields that are float32 arrays of types by genes."""
PER_TYPE = (*STATISTICS, "donor_cells", "donor_rna", "size_variance", "molecules")
"""The statistics that have a row for each type."""


@dataclass(frozen=True)
class Statistics:
    """What one pass over the cells gives. Variances divide by the number of cells."""

    mean: np.ndarray
    variance: np.ndarray
    residual_variance: np.ndarray
    """The variance that is left once each cell's total counts are accounted for."""
    dispersion: np.ndarray
    """Of the negative binomial with variance `mean + dispersion * mean**2`."""
    cpm: np.ndarray
    """Mean of per-cell counts per million."""
    detected: np.ndarray
    """Number of cells with a count above zero."""
    log_mean: np.ndarray
    """Of `log1p` of counts per 10,000."""
    log_variance: np.ndarray
    donor_sums: sparse.csr_array
    """Raw sums; row `type * n_donors + donor`."""
    donor_cells: np.ndarray
    """Number of cells, types by donors."""
    donor_rna: np.ndarray
    """Total counts, types by donors."""
    size_variance: np.ndarray
    """Variance of the cells' total counts in each type."""
    molecules: np.ndarray
    """How many molecules were counted in each type, which sets the noise of its profile."""

    @property
    def n_cells(self) -> np.ndarray:
        """Number of cells of each type."""
        return self.donor_cells.sum(axis=1)

    @property
    def cell_sizes(self) -> np.ndarray:
        """Mean total counts of a cell of each type."""
        return self.donor_rna.sum(axis=1) / self.n_cells

    @property
    def donor_size_cv(self) -> np.ndarray:
        """How much a type's RNA per cell, relative to the other types', varies between donors. NaN with one donor."""
        weights = np.minimum(self.donor_cells, 20)  # more cells than this add little to a mean
        ratios = np.log(np.maximum(self.donor_rna, 1e-30) / np.maximum(self.donor_cells, 1) / self.cell_sizes[:, None])
        ratios -= (weights * ratios).sum(axis=0) / np.maximum(weights.sum(axis=0), 1)  # a donor's sequencing depth
        degrees = weights.sum(axis=1) - (weights**2).sum(axis=1) / weights.sum(axis=1)
        return np.sqrt((weights * ratios**2).sum(axis=1) / np.where(degrees > 0, degrees, np.nan))

    @property
    def n_donors(self) -> int:
        """Number of donors that gave any cell."""
        return int(self.donor_cells.any(axis=0).sum())


@dataclass(frozen=True)
class Reference(Statistics):
    """The statistics with their names, and AdRoit's genes and weights."""

    var: pd.DataFrame
    """Gene names as the index, and other identifiers as columns."""
    types: pd.Index
    """Names that can be stored as column names."""
    labels: np.ndarray
    """The user's own names of the types."""
    colors: np.ndarray
    donors: np.ndarray
    unit: Unit
    selected: np.ndarray
    specificity: np.ndarray
    stability: np.ndarray
    params: dict[str, Any]
    droplets: np.ndarray
    """Mask of the types that look like empty droplets."""
    cautions: np.ndarray
    """Why each type cannot be fully trusted, or an empty string."""
    levels: dict[str, np.ndarray]
    """Each type's label in the user's coarser columns, by column."""

    @property
    def unmeasured(self) -> np.ndarray:
        """Mask of the genes that have counts but no level, as no batch measured them in some type."""
        return self.detected.any(axis=0) & ~self.mean.any(axis=0)

    def take_types(self, types: np.ndarray) -> Reference:
        """Keep the types at these positions."""
        n_donors = len(self.donors)
        per_type = (*PER_TYPE, "types", "labels", "colors", "droplets", "cautions")
        return replace(
            self,
            **{name: getattr(self, name)[types] for name in per_type},
            levels={name: labels[types] for name, labels in self.levels.items()},
            donor_sums=self.donor_sums[(types[:, None] * n_donors + np.arange(n_donors)).ravel()],
        )

    def merge_genes(self, into: np.ndarray) -> Reference:
        """Add gene `j` to gene `into[j]`, as if independent. Statistics that do not add stay those of the latter."""
        n_genes = len(into)
        merge = sparse.csr_array((np.ones(n_genes, np.float32), (np.arange(n_genes), into)), (n_genes, n_genes))
        return replace(
            self,
            mean=np.ascontiguousarray(self.mean @ merge),
            variance=np.ascontiguousarray(self.variance @ merge),
            residual_variance=np.ascontiguousarray(self.residual_variance @ merge),
            cpm=np.ascontiguousarray(self.cpm @ merge),
            donor_sums=self.donor_sums @ merge,
            selected=self.selected @ merge > 0,
        )
