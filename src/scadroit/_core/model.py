"""What a method is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from scadroit._core.reference import Reference
from scadroit._core.rows import Rows
from scadroit._kernels.blocks import Block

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

    @property
    def deep(self) -> bool:
        """Whether the rows are as deep as bulk samples, rather than spots."""
        return bool(np.median(self.depths) >= BULK_DEPTH)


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


@dataclass(frozen=True)
class Method:
    """A way to deconvolve."""

    fit: Callable[..., Model]
    """Takes a `Problem`, and the method's options by keyword."""
    fractions: Fractions
    """What the amounts that its model gives are amounts of."""
