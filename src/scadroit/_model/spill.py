"""RNA that a row has from the cells around it.

Row `i` is exposed to source `k`, which is a type or the unknown ones, by

    exposure[i, k] = sum over neighbours j of exp(-distance[i, j] / reach) * sqrt(depth[j] / depth[i]) * rna[j, k]

and its expected share of spill-over is `rate * exposure`. The rate is the slope of `rna[i, k]` on `exposure[i, k]`
among rows of another type than `k`, and is 0 where neighbours tell nothing.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from scadroit._model.call_settings import CallSettings

_QUERY_ROWS = 100_000


def expected_spill(
    positions: np.ndarray,
    slides: np.ndarray,
    depths: np.ndarray,
    rna: np.ndarray,
    sample: np.ndarray,
    settings: CallSettings,
    n_threads: int,
) -> np.ndarray:
    """Give each row's expected share of RNA from neighbours, rows by sources. The rate is learned on the `sample`."""
    spill, placed = np.zeros_like(rna), np.isfinite(positions).all(axis=1)
    for slide in np.unique(slides[placed]):
        rows = np.flatnonzero(placed & (slides == slide))
        if len(rows) > settings.n_neighbours:
            _expose(spill, rows, positions[rows], np.sqrt(depths), rna, settings, n_threads)
    spill *= _rate(spill[sample], rna[sample], settings)
    spill /= np.maximum(spill.sum(axis=1, keepdims=True) / settings.max_spill_share, 1)
    return spill


def _expose(
    exposure: np.ndarray,
    rows: np.ndarray,
    positions: np.ndarray,
    sizes: np.ndarray,
    rna: np.ndarray,
    settings: CallSettings,
    n_threads: int,
) -> None:
    """Fill in the `rows` of one slide."""
    tree, n = KDTree(positions, balanced_tree=False, compact_nodes=False), settings.n_neighbours + 1
    nearest = tree.query(positions[:: len(rows) // _QUERY_ROWS + 1], [2], workers=n_threads)[0]
    reach = settings.reach * np.median(nearest)
    if reach == 0:  # the coordinates are those of fields or wells, not of cells
        return
    for start in range(0, len(rows), _QUERY_ROWS):
        part = tree.indices[start : start + _QUERY_ROWS]  # in the tree's order, neighbours are in the cache
        distances, found = tree.query(positions[part], n, workers=n_threads)
        own, others = rows[part, None], rows[found]
        weights = np.exp(-distances / reach) * sizes[others] / sizes[own] * (others != own)
        graph = (weights.astype(np.float32).ravel(), others.ravel(), np.arange(0, weights.size + 1, n))
        exposure[rows[part]] = sparse.csr_array(graph, (len(part), len(rna))) @ rna


def _rate(exposure: np.ndarray, rna: np.ndarray, settings: CallSettings) -> float:
    """Take the median slope of the sources, as look-alike types that lie together would inflate a pooled one."""
    own = np.eye(rna.shape[1], dtype=np.float32)[rna.argmax(axis=1)]
    # Each type's rows have their own level of each other type, from look-alikes and errors in the profiles.
    centred = (exposure - own @ (own.T @ exposure / np.maximum(own.sum(axis=0), 1)[:, None])) * (1 - own)
    information = (centred**2).sum(axis=0) + 1e-12
    slopes = (centred * rna).sum(axis=0) / information
    return max(float(np.quantile(slopes, 0.5, weights=np.sqrt(information), method="inverted_cdf")), 0)
