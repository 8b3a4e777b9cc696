"""What a method is given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from scadroit._blocks.block import column_sums
from scadroit._blocks.rows import Rows
from scadroit._reference.reference import Reference

BULK_DEPTH = 1e5
_TECHNICAL = r"(?:RP[LS]\d+[AXYL]?\d?|RPLP\d|RPSA)(?:P\d+)?|MTRNR2L\d+|MT(?:ATP|CO|CYB|ND)\w*P\d+"


@dataclass(frozen=True)
class Problem:
    """The mixtures of one cohort or slide. Genes are numbered as in the reference."""

    reference: Reference
    mixtures: Rows
    """Non-empty rows, on the scale of counts."""
    depths: np.ndarray
    """Total of each row, over all its genes."""
    n_detected: np.ndarray
    """Number of genes with counts in each row."""
    gene_totals: np.ndarray
    """Total of each gene, over all rows."""
    usable: np.ndarray
    """Mask of the genes that are shared, not mitochondrial, and allowed by the user."""
    genes_given: bool
    """Whether the user listed `genes`, so that a method must not choose among them."""
    spatial: bool
    n_threads: int

    @cached_property
    def genes(self) -> np.ndarray:
        """The genes that a method may use: the usable ones that the reference has counts of."""
        return np.flatnonzero(self.usable & (self.reference.mean.max(axis=0) > 0))

    @cached_property
    def technical(self) -> np.ndarray:
        """Mask of the genes that the reference names as ribosomal proteins or copies of mitochondrial genes."""
        names = [self.reference.var.index, *(column for _, column in self.reference.var.items())]
        return np.any(
            [column.astype("string[pyarrow]").str.fullmatch(_TECHNICAL, False, na=False) for column in names], 0
        )

    @cached_property
    def depth(self) -> float:
        """The median depth."""
        return float(np.median(self.depths))

    @property
    def deep(self) -> bool:
        """Whether the rows are as deep as bulk samples, rather than spots."""
        return self.depth >= BULK_DEPTH

    def sample(self, n_rows: int) -> Rows:
        """Draw about `n_rows` mixtures, deep ones more often, by a hash of their content rather than by position."""
        if len(self.depths) <= n_rows:
            return self.mixtures
        fingerprints = np.round(1000 * np.log(self.depths)).astype(np.int64) * 1_000_003 + self.n_detected
        keys = pd.util.hash_array(fingerprints) / np.sqrt(self.depths)
        return self.mixtures.take(keys <= np.partition(keys, n_rows)[n_rows])

    def without(self, rows: np.ndarray) -> Problem:
        """Leave out the rows under this mask."""
        if not rows.any():
            return self
        totals = np.maximum(self.gene_totals - self.mixtures.take(rows).sum(column_sums, np.ones(rows.sum())), 0)
        totals[totals < 1e-6 * self.gene_totals] = 0  # what rounding leaves of a gene that only they had
        kept = {
            "mixtures": self.mixtures.take(~rows),
            "depths": self.depths[~rows],
            "n_detected": self.n_detected[~rows],
        }
        return replace(self, gene_totals=totals, **kept)
