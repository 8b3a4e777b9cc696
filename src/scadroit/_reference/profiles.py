"""The types' expression profiles as they were measured, with their uncertainty."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from scadroit._reference.reference import Reference
from scadroit._reference.selection import top


@dataclass(frozen=True)
class Profiles:
    """Arrays are float32, types by genes."""

    genes: np.ndarray
    shares: np.ndarray
    """Each gene's share of a type's RNA."""
    variances: np.ndarray
    """Uncertainty of `shares`."""
    dispersions: np.ndarray
    """Each gene's squared coefficient of variation between cells of a type, beyond counting noise."""

    def take(self, columns: np.ndarray) -> Profiles:
        """Keep the genes at these positions."""
        arrays = (np.take(values, columns, axis=-1) for values in vars(self).values())
        return Profiles(*arrays)


def most_contrasting(reference: Reference, genes: np.ndarray, n: int) -> np.ndarray:
    """Keep the `n` genes whose variance across types is largest for their mean, or all if there are no more."""
    if len(genes) <= n:
        return genes
    cpm = np.take(reference.cpm, genes, axis=1)
    return genes[top(cpm.var(axis=0) / (cpm.mean(axis=0) + 1e-9), n)]


def measured_profiles(reference: Reference, genes: np.ndarray) -> Profiles:
    """Give the mean of the cells' shares, in which a doublet counts no more than any other cell."""
    n_cells, library = sample_sizes(reference)
    mean, variance = (np.take(values, genes, axis=1) for values in (reference.mean, reference.residual_variance))
    to_counts = library / n_cells / reference.cell_sizes[:, None].astype(np.float32)
    mean, variance = mean * to_counts, variance * to_counts**2
    weights = 1 / (1 + mean) ** 2
    excess = (weights * (n_cells * variance - (n_cells - 1) * mean)).sum(axis=0)
    information = (weights * (n_cells - 1) * mean**2).sum(axis=0)
    typical = max(excess.sum(dtype=np.float64) / max(information.sum(dtype=np.float64), 1e-9), 0.01)
    dispersions = np.maximum((excess + np.float32(5 * typical)) / (information + 5), 0.01)
    shares = np.take(reference.cpm, genes, axis=1) / np.float32(1e6)
    return Profiles(genes, shares, (shares + 0.5 / library) * (1 + dispersions * mean) / library, dispersions)


def sample_sizes(reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """Give each type's number of cells and of molecules, as columns."""
    return reference.n_cells[:, None].astype(np.float32), reference.molecules[:, None].astype(np.float32)


def without_zeros(reference: Reference, measured: Profiles) -> Profiles:
    """Add a quarter of a molecule to each gene, as no likelihood can bear a count where the mean is zero."""
    return replace(measured, shares=measured.shares + 0.25 / sample_sizes(reference)[1])
