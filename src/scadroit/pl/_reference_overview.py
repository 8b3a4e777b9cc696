"""What a reference looks like: the genes that mark each type, and how alike the types are."""

from __future__ import annotations

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from scadroit._reference.reference import Reference

_FLOOR = 100  # CPM that are added, so that barely expressed genes do not lead


def type_correlations(reference: Reference) -> np.ndarray:
    """Correlate the types' log expression over the selected genes."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(np.corrcoef(np.log(reference.cpm[:, reference.selected] + _FLOOR)))


def order_by_likeness(correlations: np.ndarray) -> np.ndarray:
    """Order the types so that alike ones are neighbours."""
    distances = squareform(np.maximum(1 - correlations, 0), checks=False)
    return hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))


def leading_genes(reference: Reference, n_per_type: int) -> np.ndarray:
    """Give, type by type, the selected genes that lie furthest above the next highest type. Each appears once."""
    selected = np.flatnonzero(reference.selected)
    cpm = reference.cpm[:, selected] + _FLOOR
    second, first = np.sort(cpm, axis=0)[-2:]
    folds = cpm / np.where(cpm == first, second, first)
    best = np.argsort(-folds, axis=1, kind="stable")[:, :n_per_type]
    return selected[list(dict.fromkeys(best.ravel()))]
