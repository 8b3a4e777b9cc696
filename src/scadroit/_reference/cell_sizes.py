"""RNA per cell of each type, freed of the donors' sequencing depths and of the noise that comes from few cells."""

from __future__ import annotations

import numpy as np

from scadroit._reference.reference import Statistics

_PRIOR_CELLS = 5  # the weight of the typical variation between cells, beside a type's own
_MIN_CELL_VARIANCE = 1e-4
_MIN_TYPE_VARIANCE = 0.02
_SWEEPS = 30


def estimated_cell_sizes(reference: Statistics) -> np.ndarray:
    """Fit log total counts as a type's size plus a donor's depth, and shrink the sizes by empirical Bayes.

    A plain mean makes a type look large if most of its cells come from a deeply sequenced donor. Donors that share no
    type cannot be compared, and count as equally deep.
    """
    cells, n_cells = reference.donor_cells, reference.n_cells
    logs = np.log(np.where(cells > 0, reference.donor_rna, 1) / np.maximum(cells, 1))
    variances = reference.size_variance / reference.cell_sizes**2
    variances = (n_cells * variances + _PRIOR_CELLS * np.median(variances)) / (n_cells + _PRIOR_CELLS)
    weights = cells / np.maximum(variances, _MIN_CELL_VARIANCE)[:, None]

    depths = np.zeros(cells.shape[1])
    for _ in range(_SWEEPS):
        sizes = np.average(logs - depths, axis=1, weights=weights)
        depths = (weights * (logs - sizes[:, None])).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-30)

    noise, spread = 1 / weights.sum(axis=1), max(sizes.var(), _MIN_TYPE_VARIANCE)
    centre = np.average(sizes, weights=1 / (spread + noise))
    return np.exp(centre + (sizes - centre) * spread / (spread + noise))
