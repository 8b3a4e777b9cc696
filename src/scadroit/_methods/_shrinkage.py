"""Ledoit and Wolf's (2004) covariance, as a multiple of the identity plus a matrix of low rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_RANK_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ShrunkCovariance:
    """`(1 - shrinkage) * rows.T @ rows / n + floor * I`. Nothing larger than the observations is ever formed."""

    rows: np.ndarray
    axes: np.ndarray
    """Left singular vectors of `rows`, each divided by its singular value."""
    eigenvalues: np.ndarray
    """After shrinkage, along `rows.T @ axes`. In all other directions they are `floor`."""
    floor: float
    shrinkage: float

    @classmethod
    def fit(cls, centred: np.ndarray) -> ShrunkCovariance:
        """Take centred observations as rows."""
        n, n_variables = centred.shape
        fourth_moment = np.mean(np.einsum("ij,ij->i", centred, centred) ** 2)
        rows = np.linalg.qr(centred, mode="r") if n > n_variables else centred
        squares, vectors = np.linalg.eigh(rows @ rows.T)
        kept = squares > _RANK_TOLERANCE * squares[-1]
        variances = squares[kept] / n
        mean_variance, squared_norm = variances.sum() / n_variables, np.sum(variances**2)
        distance, error = squared_norm - n_variables * mean_variance**2, (fourth_moment - squared_norm) / n
        shrinkage = float(min(error / distance, 1)) if min(distance, error) > _RANK_TOLERANCE * squared_norm else 0.0
        floor = shrinkage * mean_variance
        axes = vectors[:, kept] / np.sqrt(squares[kept])
        return cls(rows, axes, (1 - shrinkage) * variances + floor, floor, shrinkage)

    @property
    def invertible(self) -> bool:
        """Whether negative powers exist."""
        return self.floor > 0 or len(self.eigenvalues) == self.rows.shape[1]

    def power_times(self, exponent: float, matrix: np.ndarray) -> np.ndarray:
        """Multiply a matrix from the left by a power of the covariance."""
        elsewhere = self.floor**exponent if self.floor > 0 else 0.0
        along_axes = (self.eigenvalues**exponent - elsewhere)[:, None] * (self.axes.T @ (self.rows @ matrix))
        return elsewhere * matrix + self.rows.T @ (self.axes @ along_axes)
