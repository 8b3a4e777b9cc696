"""Find clusters of empty droplets, which hold a little of every type's RNA and would take a share of any mixture."""

import numpy as np

from scadroit._reference.reference import Statistics
from scadroit._reference.selection import top

_N_GENES = 500
_MAX_SIZE = 0.4  # molecules in a droplet, over those in the cells that its RNA comes from
_MAX_MISFIT = 0.65  # distance from the best blend of the other types, over that from the closest single one
_MAX_OWN_SHARE = 0.05  # of its RNA, beyond three times what the blend has of each gene
_TINY_SIZE, _CLOSE_FIT = 0.15, 0.03  # so small and so well explained, it may hold the RNA of a single type
_MIN_MOLECULES = 2000


def empty_droplets(cells: Statistics) -> np.ndarray:
    """Mask the types that are a blend of far larger cells, and have no genes of their own."""
    sizes, found = cells.molecules / cells.n_cells, np.zeros(len(cells.molecules), bool)
    for k in np.flatnonzero(cells.molecules >= _MIN_MOLECULES):
        larger = np.flatnonzero(sizes[k] < _MAX_SIZE * sizes)
        size = sizes[k] / np.average(np.delete(sizes, k), weights=np.delete(cells.n_cells, k))
        if size >= _MAX_SIZE:
            continue
        genes = np.flatnonzero(top(cells.cpm[k], _N_GENES) | top(cells.cpm[larger].mean(axis=0), _N_GENES))
        own, others = cells.cpm[k, genes] / 1e6, cells.cpm[np.ix_(larger, genes)] / 1e6 + 1e-9
        weights = np.full(len(larger), 1 / len(larger), np.float32)
        for _ in range(100):  # expectation maximisation of a Poisson likelihood
            weights *= others @ (own / (weights @ others)) / others.sum(axis=1)
        blend, noise = weights @ others, len(genes) / (4 * cells.molecules[k])
        misfit, *singly = ((np.sqrt(np.vstack([blend, others])) - np.sqrt(own)) ** 2).sum(axis=1) - noise
        own_share = np.maximum(own - 3 * blend - 3 / cells.molecules[k], 0).sum()
        is_blend = max(misfit, noise / 4) < _MAX_MISFIT * min(singly)
        found[k] = own_share < _MAX_OWN_SHARE and (is_blend or (size < _TINY_SIZE and misfit < _CLOSE_FIT))
    return found
