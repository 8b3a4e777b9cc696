"""Labelled cells, opened to be pooled into mixtures of known composition."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.random import Generator
from scipy import sparse

from scadroit._blocks.rows import Rows
from scadroit._blocks.survey import survey_rows
from scadroit._inputs.cells import LabelledCells
from scadroit._inputs.gene_names import identifiers
from scadroit._inputs.labels import storable_names
from scadroit._inputs.values import Expression
from scadroit.sim import _draws


@dataclass(frozen=True)
class CellPool:
    """Cells that have a label and counts. `types` and `donors` are codes, one for each of `rows`."""

    rows: Rows
    types: np.ndarray
    donors: np.ndarray
    names: pd.Index
    labels: np.ndarray
    donor_names: np.ndarray
    var: pd.DataFrame

    @classmethod
    def open(cls, expression: Expression, cells: LabelledCells, n_threads: int) -> CellPool:
        """Check the values, and leave out empty cells as the reference does."""
        rows = expression.rows(cells.index, n_threads)
        survey = rows.stack(survey_rows, description="Checking values")
        expression.check(survey)
        names, var = storable_names(cells.labels), identifiers(expression.var)
        return cls(rows, cells.types, cells.donors, names, cells.labels, cells.donor_names, var).take(
            survey["total"] > 0
        )

    def take(self, mask: np.ndarray) -> CellPool:
        """Keep some cells, and the donors that they come from. Types keep their codes."""
        present, donors = np.unique(self.donors[mask], return_inverse=True)
        return replace(
            self,
            rows=self.rows.take(mask),
            types=self.types[mask],
            donors=donors,
            donor_names=self.donor_names[present],
        )

    @property
    def n_cells(self) -> np.ndarray:
        """Number of cells, donors by types."""
        shape = len(self.donor_names), len(self.names)
        return np.bincount(self.donors * shape[1] + self.types, minlength=shape[0] * shape[1]).reshape(shape)

    def draw(
        self, numbers: np.ndarray, names: pd.Index, rng: Generator, *, row_donors: np.ndarray, capture: float = 1
    ) -> AnnData:
        """Sum `numbers[row, type]` random cells of each row's donor."""
        design = _draws.whole_cells(self.types, self.donors, numbers, row_donors, rng)
        return self.mix(design, numbers, names, capture, rng)

    def mix(
        self, design: sparse.csr_array, amounts: np.ndarray, names: pd.Index, capture: float, rng: Generator
    ) -> AnnData:
        """Add cells up by a design that holds `amounts` of each type, and keep a share of the molecules."""
        if not 0 < capture <= 1:
            raise ValueError(f"capture={capture!r} is no share of molecules. Give a number above 0 and at most 1.")
        counts = _draws.add_up(self.rows, design)
        counts.sort_indices()
        if capture < 1:
            _draws.thin(counts, capture, rng)
        mixtures = AnnData(sparse.csr_matrix(counts, dtype=np.float32), pd.DataFrame(index=names), self.var.copy())
        mixtures.obsm["truth"] = pd.DataFrame(amounts / amounts.sum(axis=1, keepdims=True), names, self.names)
        return mixtures
