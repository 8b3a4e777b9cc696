"""RNA that a row has from the cells around it.

Row `i` is exposed to source `k`, which is a type or the unknown ones, by

    exposure[i, k] = sum over neighbours j of exp(-distance[i, j] / reach) * sqrt(depth[j] / depth[i]) * rna[j, k]

and its expected share of spill-over is `rate * exposure`. The rate is the slope of `rna[i, k]` on `exposure[i, k]`
among rows of another type than `k`, and is 0 where neighbours tell nothing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # loads its parts on first use
from scipy import sparse

from scadroit._model.call_settings import CallSettings

_QUERY_ROWS = 30_000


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
    spill, placed = np.zeros(rna.shape, np.float16), np.isfinite(positions).all(axis=1)
    sizes, in_sample = np.sqrt(np.maximum(depths, 1)), np.isin(np.arange(len(rna)), sample)
    groups = (np.flatnonzero(placed & (slides == code)) for code in np.unique(slides[placed]))
    usable = [slide for rows in groups if (slide := _Slide.lay_out(rows, positions, settings, n_threads))]
    if not usable:
        return spill
    exposure = np.concatenate([slide.exposure(np.flatnonzero(in_sample[slide.rows]), sizes, rna) for slide in usable])
    rate = _rate(exposure, rna[np.concatenate([slide.rows[in_sample[slide.rows]] for slide in usable])])
    for slide in usable if rate else ():
        # In the tree's order, neighbours are in the processor's cache.
        for part in np.array_split(slide.tree.indices, len(slide.rows) // _QUERY_ROWS + 1):
            shares = rate * slide.exposure(part, sizes, rna)
            excess = np.maximum(shares.sum(axis=1, keepdims=True) / settings.max_spill_share, 1)
            spill[slide.rows[part]] = shares / excess
    return spill


@dataclass(frozen=True)
class _Slide:
    rows: np.ndarray
    tree: scipy.spatial.KDTree
    reach: float
    n_neighbours: int
    n_threads: int

    @classmethod
    def lay_out(cls, rows: np.ndarray, positions: np.ndarray, settings: CallSettings, n_threads: int) -> _Slide | None:
        """Give nothing for a handful of cells, or if most share their place, as with the coordinates of wells."""
        if len(rows) <= settings.n_neighbours:
            return None
        tree = scipy.spatial.KDTree(positions[rows], balanced_tree=False, compact_nodes=False)
        nearest = np.median(tree.query(tree.data[:: len(rows) // _QUERY_ROWS + 1], [2], workers=n_threads)[0])
        return cls(rows, tree, settings.reach * nearest, settings.n_neighbours, n_threads) if nearest else None

    def exposure(self, part: np.ndarray, sizes: np.ndarray, rna: np.ndarray) -> np.ndarray:
        """Give the exposure of the cells at these positions among `rows`."""
        n = self.n_neighbours + 1
        distances, found = self.tree.query(self.tree.data[part], n, workers=self.n_threads)
        own, others = self.rows[part, None], self.rows[found]
        weights = np.exp(-distances / self.reach) * sizes[others] / sizes[own] * (others != own)
        graph = (weights.astype(np.float32).ravel(), others.ravel(), np.arange(0, weights.size + 1, n))
        return sparse.csr_array(graph, (len(part), len(rna))) @ rna


def _rate(exposure: np.ndarray, rna: np.ndarray) -> float:
    """Take the median slope of the sources, as look-alike types that lie together would inflate a pooled one."""
    own = np.eye(rna.shape[1], dtype=np.float32)[rna.argmax(axis=1)]
    # Each type's rows have their own level of each other type, from look-alikes and errors in the profiles.
    centred = (exposure - own @ (own.T @ exposure / np.maximum(own.sum(axis=0), 1)[:, None])) * (1 - own)
    information = (centred**2).sum(axis=0) + 1e-12
    slopes = (centred * rna).sum(axis=0) / information
    return max(float(np.quantile(slopes, 0.5, weights=np.sqrt(information), method="inverted_cdf")), 0)
