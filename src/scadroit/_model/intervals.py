"""Intervals around proportions, from three errors: of the row, of look-alikes' splits, and of each type's scale."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from scadroit._blocks.block import Block
from scadroit._model.count_model import CountModel
from scadroit._model.information import counting_variances
from scadroit._model.row_fit import RowModel, costs_of
from scadroit._model.settings import Settings, at


@dataclass(frozen=True)
class Bounds:
    """Computes the intervals of a block of rows. The fitted types are parts, of which the reported ones are sums."""

    model: CountModel
    """With the parts as its types."""
    groups: np.ndarray
    """The reported type of each part."""
    to_fractions: np.ndarray
    """From each part's RNA to the reported fractions, calibration included."""
    split_variances: np.ndarray
    """Parts by parts."""
    scale_variances: np.ndarray
    """Of the log of each reported type's scale, which is the same in every row."""
    cell_variances: np.ndarray
    """Of the log of one cell's RNA, in each reported type."""
    cell_sizes: np.ndarray
    level: float
    settings: Settings

    def __call__(self, block: Block, rna: np.ndarray, unexplained: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Give lower and upper bounds, as rows by 2 by reported types. `rna` is the parts' shares of what is known."""
        z, settings, into = (
            special.ndtri((1 + self.level) / 2),
            self.settings,
            np.eye(len(self.cell_sizes))[self.groups],
        )
        parts = rna * self.to_fractions
        parts /= parts.sum(axis=1, keepdims=True)
        shares, cells = parts @ into, rna @ into * (depths * (1 - unexplained))[:, None] / self.cell_sizes
        additive = self._counting_variances(block, rna, unexplained)
        if self.model.rows.dense:
            additive = settings.bulk_counting_factor * additive + settings.share_floor / shares.shape[1]
        else:
            floor = settings.one_cell_floor / np.maximum(cells.sum(axis=1, keepdims=True), 1) ** (1 / 3)
            additive = settings.spot_counting_factor * additive + (settings.share_floor + floor) / shares.shape[1]
        # A pair's split moves `(a + b) * error` from one to the other, which cancels if both are in one sum.
        splits = self.split_variances * (self.groups[:, None] != self.groups)
        additive += (parts**2 * splits.sum(axis=1) + 2 * parts * (parts @ splits) + parts**2 @ splits) @ into

        # A type's log odds move with its own scale, and with the mean scale of the others.
        own = self.scale_variances + settings.cell_weight * self.cell_variances / np.maximum(cells, 1)
        weighted = shares**2 * own
        others = (weighted.sum(axis=1, keepdims=True) - weighted) / np.maximum(1 - shares, 1e-6) ** 2
        odds = np.exp(z * np.sqrt(own + np.maximum(others, 0)))
        below = shares - shares / (shares + (1 - shares) * odds)
        above = shares * odds / (shares * odds + 1 - shares) - shares
        bounds = [shares - np.sqrt(z**2 * additive + below**2), shares + np.sqrt(z**2 * additive + above**2)]
        return np.stack(bounds, axis=1).clip(0, 1)

    def _counting_variances(self, block: Block, rna: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
        """Let the unknown types vary too, as one more part that counts for nothing."""
        if self.model.known.all():
            return counting_variances(block, self._rows, costs_of(self._rows), rna, self.to_fractions, self.groups)
        rna = np.column_stack([rna * np.maximum(1 - unexplained, 1e-6)[:, None], unexplained])
        to_fractions, groups = np.append(self.to_fractions, 0), np.append(self.groups, self.groups.max() + 1)
        return counting_variances(block, self._rows, costs_of(self._rows), rna, to_fractions, groups)[:, :-1]

    @cached_property
    def _rows(self) -> RowModel:
        profiles, unknown = self.model.type_profiles, ~self.model.known
        if unknown.any():
            mean = np.average(self.model.rows.profiles[unknown], 0, self.model.cohort[unknown] + 1e-9)
            profiles = np.vstack([profiles, mean], dtype=np.float32)
        return self.model.rows._replace(profiles=profiles)


def scale_variances(
    of_fit: np.ndarray, platform_variance: float, of_cells: np.ndarray, donor_size_cv: np.ndarray, settings: Settings
) -> np.ndarray:
    """Add up what makes a type's scale uncertain: the platform, its fit, the reference's few cells, and its donors."""
    donors = settings.donor_weight * np.nan_to_num(donor_size_cv, nan=settings.default_donor_cv) ** 2
    platform = at(settings.scale_variance, settings.distrust(platform_variance))
    return platform + settings.platform_fit_weight * of_fit + of_cells + donors
