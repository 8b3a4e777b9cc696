"""What a method is given."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scadroit._blocks.rows import Rows
from scadroit._reference.reference import Reference

BULK_DEPTH = 1e5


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
    genes: np.ndarray
    """The genes that a method may use: shared, not mitochondrial, and allowed by the user."""
    genes_given: bool
    """Whether the user listed `genes`, so that a method must not choose among them."""
    spatial: bool
    n_threads: int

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
