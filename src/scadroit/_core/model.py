"""What a method is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal

import numpy as np
import pandas as pd

from scadroit._core.reference import Reference
from scadroit._core.rows import Rows
from scadroit._kernels.blocks import Block
from scadroit._kernels.likelihood import RowModel

type Fractions = Literal["cells", "rna"]

BULK_DEPTH = 1e5


class NotApplicableError(ValueError):
    """The data are sound, but this method needs more of them, such as donors or samples."""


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


@dataclass(frozen=True)
class CountModel:
    """A model of how the counts arise, from which the uncertainty of the estimates follows."""

    rows: RowModel
    platform_variance: float
    """Of the genes' log platform factors."""
    scale_variances: np.ndarray
    """Of the log of each type's amounts, through the platform factors that all rows share."""


@dataclass(frozen=True)
class Model:
    """What a method has learned from all mixtures. With it, rows are solved independently."""

    genes: np.ndarray
    """Positions in the reference."""
    solve: Callable[[Block], np.ndarray]
    """From a block with `genes` as columns to non-negative amounts of each type, at any scale."""
    weights: np.ndarray
    """Each gene's weight in the loss."""
    factors: np.ndarray
    """Each gene's platform factor: mixtures over reference."""
    params: dict[str, Any] = field(default_factory=dict)
    """Settings to record, including those chosen from the data."""
    counts: CountModel | None = None


@dataclass(frozen=True)
class Method:
    """A way to deconvolve."""

    fit: Callable[..., Model]
    """Takes a `Problem`, and the method's options by keyword."""
    fractions: Fractions
    """What the amounts that its model gives are amounts of."""
    cell_sizes: Callable[[Reference], np.ndarray] = attrgetter("cell_sizes")
    """Gives the RNA per cell that converts between the two, unless the user does."""
