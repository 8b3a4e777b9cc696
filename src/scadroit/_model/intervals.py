"""Intervals around proportions: an additive error from the counts, and a multiplicative one in each type's scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from scadroit._blocks.block import Block
from scadroit._model.count_model import CountModel
from scadroit._model.information import counting_variances

# The likelihood treats genes as independent, and they are not. These constants make up for that; they were set on
# mixtures of known composition, as docs/intervals.md describes.
_COUNTING_FACTOR_SPOTS, _COUNTING_FACTOR_BULK = 5.5, 3.0
_FLOOR, _FLOOR_OF_ONE_CELL = 0.004, 0.14  # variance that is spread over the types whatever their shares
_COMMON_SCALE_VARIANCE = 0.05
_PLATFORM_FIT_WEIGHT, _PLATFORM_WEIGHT, _CELL_WEIGHT, _DONOR_WEIGHT = 0.15, 0.1, 0.15, 0.5


@dataclass(frozen=True)
class Bounds:
    """Computes the intervals of a block of rows."""

    model: CountModel
    to_fractions: np.ndarray
    """From RNA to the reported fractions, calibration included."""
    scale_variances: np.ndarray
    """Of the log of each type's scale, which is the same in every row."""
    cell_variances: np.ndarray
    """Of the log of one cell's RNA, in each type."""
    cell_sizes: np.ndarray
    level: float

    def __call__(self, block: Block, rna: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Give lower and upper bounds, as rows by 2 by types."""
        z = special.ndtri((1 + self.level) / 2)
        shares = rna * self.to_fractions
        shares /= shares.sum(axis=1, keepdims=True)
        cells = rna * depths[:, None] / self.cell_sizes
        additive = counting_variances(block, self.model.rows, rna, self.to_fractions)
        if self.model.rows.dense:
            additive = _COUNTING_FACTOR_BULK * additive + _FLOOR / rna.shape[1]
        else:
            floor = _FLOOR + _FLOOR_OF_ONE_CELL / np.maximum(cells.sum(axis=1, keepdims=True), 1) ** (1 / 3)
            additive = _COUNTING_FACTOR_SPOTS * additive + floor / rna.shape[1]

        # A type's log odds move with its own scale, and with the mean scale of the others.
        own = self.scale_variances + _CELL_WEIGHT * self.cell_variances / np.maximum(cells, 1)
        weighted = shares**2 * own
        others = (weighted.sum(axis=1, keepdims=True) - weighted) / np.maximum(1 - shares, 1e-6) ** 2
        odds = np.exp(z * np.sqrt(own + np.maximum(others, 0)))
        below = shares - shares / (shares + (1 - shares) * odds)
        above = shares * odds / (shares * odds + 1 - shares) - shares
        bounds = [shares - np.sqrt(z**2 * additive + below**2), shares + np.sqrt(z**2 * additive + above**2)]
        return np.stack(bounds, axis=1).clip(0, 1)


def scale_variances(
    model: CountModel, n_cells: np.ndarray, cell_size_cv: np.ndarray, donor_size_cv: np.ndarray
) -> np.ndarray:
    """Add up what makes a type's scale uncertain: the platform fit, the reference's few cells, and its donors."""
    platform = _PLATFORM_FIT_WEIGHT * model.scale_variances + _PLATFORM_WEIGHT * model.platform_variance
    donors = _DONOR_WEIGHT * np.nan_to_num(donor_size_cv, nan=0.15) ** 2
    return _COMMON_SCALE_VARIANCE + platform + donors + cell_size_cv**2 / n_cells
