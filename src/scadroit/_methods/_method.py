"""What a method is, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from scadroit._blocks.block import Block
from scadroit._model.learning import Learned
from scadroit._reference.reference import Reference

type Fractions = Literal["cells", "rna"]


class NotApplicableError(ValueError):
    """The data are sound, but this method needs more of them, such as donors or samples."""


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
    learned: Learned | None = None
    """The count model, if it is the method."""


@dataclass(frozen=True)
class Method:
    """A way to deconvolve."""

    fit: Callable[..., Model]
    """Takes a `Problem`, and the method's options by keyword."""
    fractions: Fractions
    """What the amounts that its model gives are amounts of."""
    cell_sizes: Callable[[Reference], np.ndarray] = attrgetter("cell_sizes")
    """Gives the RNA per cell that converts between the two, unless the user does."""
