"""Find clusters of empty droplets, which hold a little of every type's RNA and would take a share of any mixture."""

import numpy as np

from scadroit._reference.cell_sizes import estimated_cell_sizes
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
    sizes, found = estimated_cell_sizes(cells), np.zeros(len(cells.molecules), bool)
    others_size = (sizes @ cells.n_cells - sizes * cells.n_cells) / (cells.n_cells.sum() - cells.n_cells)
    for k in np.flatnonzero((cells.molecules >= _MIN_MOLECULES) & (sizes < _MAX_SIZE * others_size)):
        larger = np.flatnonzero(sizes[k] < _MAX_SIZE * sizes)
        soup = np.average(cells.cpm[larger], axis=0, weights=cells.molecules[larger]) / 1e6
        genes = np.flatnonzero(top(cells.cpm[k], _N_GENES) | top(soup, _N_GENES))
        own, others = cells.cpm[k, genes] / 1e6, cells.cpm[np.ix_(larger, genes)] / 1e6 + 1e-9
        weights = np.full(len(larger), 1 / len(larger), np.float32)
        for _ in range(100):  # expectation maximisation of a Poisson likelihood
            weights *= others @ (own / (weights @ others)) / others.sum(axis=1)
        blend, noise = weights @ others, len(genes) / (4 * cells.molecules[k])
        distances = ((np.sqrt(np.vstack([blend, soup[genes], others])) - np.sqrt(own)) ** 2).sum(axis=1) - noise
        misfit, from_soup, from_closest = distances[0], distances[1], distances[2:].min()
        # A real type may lie between two others, but then it is closer to one of them than to all cells pooled.
        is_blend = max(misfit, noise / 4) < _MAX_MISFIT * from_closest and from_soup < from_closest
        is_debris = sizes[k] < _TINY_SIZE * others_size[k] and misfit < _CLOSE_FIT
        own_share = np.maximum(own - 3 * blend - 3 / cells.molecules[k], 0).sum()
        found[k] = own_share < _MAX_OWN_SHARE and (is_blend or is_debris)
    return found
