"""Find the runs that are batches of their own, and fit each batch's effect through the types that batches share.

The sum of gene `g` over the cells of type `k` in batch `b` is modelled as

    cells[k, b] * mean[k, g] * depth[b] * effect[b, g] * measured[b, g]

where the largest batch has a depth and effects of 1, and `measured` is 0 for a gene that a batch's table lacked.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scadroit._reference.reference import Statistics
from scadroit._reference.selection import top

_N_SCREENED = 1000  # genes on which runs are compared
_WELL_COUNTED = 30  # expected molecules, of which none is a surprise
_MIN_CELLS = 20  # of a run, in types that others have too; with fewer, it differs by chance
_FEW_CELLS = 5  # that are enough to show a run's depth
_OWN_PLATFORM = 0.5  # spread of the genes' log ratios to the other runs; between donors it is 0.1 to 0.45
_OWN_DEPTH = 4  # times as deep or as shallow as the other runs
_OWN_GENE_LIST = 0.02  # share of the well-counted genes that a run lacks
_RARE = 1e-4  # share of a type's RNA
_EFFECT_VARIANCE = 0.5  # of a gene's log effect, before it is seen
_TYPE_VARIANCE = 0.05  # of what a batch does to a gene in one type only
_AMBIENT = 0.1  # of a gene's highest level, below which a type may show ambient RNA rather than the batch's effect


@dataclass(frozen=True)
class BatchEffects:
    """What undoes the batches."""

    factors: np.ndarray
    """Batches by genes. Zero for a gene that was never measured in some type."""
    coverage: np.ndarray
    """The share of a type's RNA that a batch lists, types by batches."""
    measured: np.ndarray
    """The share of a type's cells in which a gene was measured, types by genes."""
    groups: np.ndarray
    """A number that is the same for batches linked by shared types, and 0 for the largest one's."""


def _pool_runs(runs: Statistics, into: np.ndarray) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Add run `r` to pool `into[r]`, and give the pools' `donor_sums`, `donor_cells` and `donor_rna`."""
    n_types = len(runs.donor_cells)
    pooling = sparse.csr_array((np.ones(len(into), np.float32), (into, np.arange(len(into)))))
    sums = sparse.kron(sparse.eye_array(n_types, dtype=np.float32), pooling, "csr") @ runs.donor_sums
    return sums, (pooling @ runs.donor_cells.T).T.astype(np.int64), (pooling @ runs.donor_rna.T).T


def split_batches(runs: Statistics, batches: np.ndarray) -> np.ndarray:
    """Give each run's batch, after taking out of `batches` the runs that differ from the rest as another study does."""
    if len(np.unique(batches)) == len(batches) or runs.n_cells.sum() < _FEW_CELLS * len(batches):
        return batches  # runs of a cell or two are barcodes, and show nothing
    n_types, n_runs = runs.donor_cells.shape
    sums = runs.donor_sums[:, np.flatnonzero(top(runs.cpm.mean(axis=0), _N_SCREENED))]
    parts = np.zeros(n_runs, np.int64)
    for batch in np.flatnonzero(np.bincount(batches) > 1):
        members = np.flatnonzero(batches == batch)
        cells, rna = runs.donor_cells[:, members], runs.donor_rna[:, members]
        odd = _differ(sums[(np.arange(n_types)[:, None] * n_runs + members).ravel()], cells, rna)
        parts[members] = np.where(odd, n_runs + members, _linked((cells > 0) & ~odd) * cells.any(axis=0))
    return np.unique(batches * 2 * n_runs + parts, return_inverse=True)[1]


def _linked(present: np.ndarray) -> np.ndarray:
    """Give one number to the runs that a chain of shared types connects."""
    edges = sparse.csr_array(present)
    graph = sparse.block_array([[None, edges.T], [edges, None]])
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    return labels[: present.shape[1]]


def _expected(sums: sparse.csr_array, rna: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give, runs by genes, the sums over the types that other runs have too, and what those runs lead one to expect."""
    elsewhere = rna.sum(axis=1, keepdims=True) - rna
    shared = elsewhere > 1e-6 * rna
    # Where the others have less of a type, this run counts only as much, so that noise is the same on both sides.
    compared = np.minimum(rna, elsewhere) * shared
    own, others = compared / np.maximum(rna, 1e-30), compared / np.maximum(elsewhere, 1e-30)
    types, columns = np.divmod(np.arange(rna.size), rna.shape[1])

    def add(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (sparse.csr_array((weights.ravel(), (rows, np.arange(rna.size)))) @ sums).toarray()

    return add(own, columns), np.maximum(others.T @ add(np.ones(rna.size), types) - add(others, columns), 0)


def _chance_of_zero(expected: np.ndarray) -> np.ndarray:
    """Allow for an effect on the gene, as a negative binomial does."""
    return (1 + _EFFECT_VARIANCE * expected) ** (-1 / _EFFECT_VARIANCE)


def _share_unlisted(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Give each run's share of well-counted genes that have no count, beyond what chance explains."""
    telling = expected > _WELL_COUNTED
    excess = ((observed == 0) - _chance_of_zero(expected)).sum(axis=1, where=telling)
    return np.maximum(excess - 1, 0) / (telling.sum(axis=1) + 10)


def _differ(sums: sparse.csr_array, cells: np.ndarray, rna: np.ndarray) -> np.ndarray:
    """Mask the runs that have another platform, depth or list of genes than the others."""
    observed, expected = _expected(sums, rna)
    other_cells = cells.sum(axis=1, keepdims=True) - cells
    compared = np.minimum(cells, other_cells)
    sizes = np.where(compared > 0, rna / np.maximum(cells, 1), 1)
    other_sizes = np.where(compared > 0, (rna.sum(axis=1, keepdims=True) - rna) / np.maximum(other_cells, 1), 1)
    depths = (compared * np.log(sizes / other_sizes)).sum(axis=0) / np.maximum(compared.sum(axis=0), 1)
    telling = observed + expected > 2 * _WELL_COUNTED
    # Genes beyond one standard deviation make up 32% of a normal distribution.
    variances = _OWN_PLATFORM**2 + 4 / (observed + expected + 1)
    strays = (np.log((observed + 1) / (expected + 1)) ** 2 > variances).sum(axis=1, where=telling)
    own_platform = strays > 0.32 * telling.sum(axis=1) + 5
    testable = compared.sum(axis=0) >= _MIN_CELLS
    own_list = _share_unlisted(observed, expected) > _OWN_GENE_LIST
    return testable & (own_platform | own_list) | (np.abs(depths) > np.log(_OWN_DEPTH)) & (
        compared.sum(axis=0) >= _FEW_CELLS
    )


def _measured(sums: sparse.csr_array, rna: np.ndarray, totals: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Give the probability that each batch measured each gene."""
    expected = _expected(sums, rna)[1]
    # A type that no other batch has is expected to show at least the genes that all other types show.
    alone = (rna > 0) & ((rna > 0).sum(axis=1, keepdims=True) == 1)
    for batch in np.flatnonzero(alone.any(axis=0) & ~alone.all(axis=0)):
        expected[batch] += rna[alone[:, batch], batch].sum() * profiles[~alone[:, batch]].min(axis=0)
    unlisted = _share_unlisted(totals, expected)[:, None]
    listed = (1 - unlisted) * _chance_of_zero(expected)
    # A gene that is rare elsewhere may mark a type that only this batch has, so its zero is never trusted.
    listed[(unlisted > _OWN_GENE_LIST) & (profiles.max(axis=0) < _RARE)] = 0
    return np.where(totals > 0, 1, listed / (listed + unlisted))


def fit_batches(runs: Statistics, batches: np.ndarray) -> BatchEffects:
    """Start from the largest batch, and bring the others onto it one by one, the best linked first."""
    sums, cells, rna = _pool_runs(runs, batches)
    n_types, n_batches = cells.shape
    totals = np.array([sums[batch::n_batches].sum(axis=0) for batch in range(n_batches)])
    measured = _measured(sums, rna, totals, runs.cpm / 1e6).astype(np.float32)
    cells, rna = cells.astype(np.float32), rna.astype(np.float32)
    factors, groups, pooled_cells = np.ones_like(measured), np.full(n_batches, -1), np.zeros(n_types, np.float32)
    pooled, exposure, counted, best_measured = np.zeros((4, *runs.mean.shape), np.float32)
    for _ in range(n_batches):
        links = np.minimum(cells, pooled_cells[:, None]).sum(axis=0)
        batch = np.lexsort([rna.sum(axis=0), cells.sum(axis=0), links, groups < 0])[-1]
        types = np.flatnonzero(cells[:, batch])
        own, in_pool = sums[types * n_batches + batch].toarray(), pooled_cells[types] > 0
        groups[batch] = groups.max() + (len(types) > 0 and not in_pool.any())
        if len(shared := types[in_pool]):
            highest = (own / rna[types, batch, None]).max(axis=0)
            means = pooled[shared] / np.maximum(exposure[shared], 1e-30)
            both = measured[batch] * best_measured[shared] > 0.5
            precision = 1 / (1 / cells[shared, batch] + 1 / pooled_cells[shared])
            factors[batch] = _undo(own[in_pool], cells[shared, batch], means, counted[shared], both, highest, precision)
        pooled[types] += own * factors[batch]
        counted[types] += own
        exposure[types] += cells[types, batch, None] * measured[batch]
        best_measured[types] = np.maximum(best_measured[types], measured[batch])
        pooled_cells += cells[:, batch]
    known = (best_measured > 0.5).all(axis=0)
    means = pooled / np.maximum(exposure, 1e-30) * known
    coverage = (means @ measured.T + 1e-30) / (means.sum(axis=1, keepdims=True) + 1e-30)
    return BatchEffects(factors * known, coverage, np.where(known, exposure / pooled_cells[:, None], 1), groups)


def _undo(
    sums: np.ndarray,
    cells: np.ndarray,
    means: np.ndarray,
    counted: np.ndarray,
    both: np.ndarray,
    highest: np.ndarray,
    precision: np.ndarray,
) -> np.ndarray:
    """Give the factors that bring a batch's `sums` of the shared types onto the pool's `means`.

    Those rest on `counted` molecules. `both` masks what both sides measured, and `precision` weighs the types.
    """
    ours, theirs = sums * both, means * both
    depths = (ours.sum(axis=1, keepdims=True) + 1e-30) / (theirs.sum(axis=1, keepdims=True) + 1e-30)
    # Both sides are put on the scale of the one with fewer molecules, so that a pseudocount is the same to both.
    fewer = np.minimum((counted * both).sum(axis=1, keepdims=True) / (ours.sum(axis=1, keepdims=True) + 1e-9), 1)
    observed, expected = ours * fewer, theirs * depths * fewer
    level = sums / np.maximum(sums.sum(axis=1, keepdims=True) * highest, 1e-30)
    weights = both * np.minimum(np.where(sums > 0, level / _AMBIENT, 1), 1) ** 2
    weights /= 4 / (observed + expected + 1e-9) + _TYPE_VARIANCE + 1 / precision[:, None]
    logs = (weights * np.log((observed + 0.5) / (expected + 0.5))).sum(axis=0)
    factors = np.exp(-logs / (weights.sum(axis=0) + 1 / _EFFECT_VARIANCE))
    ratios = np.log(((ours * factors).sum(axis=1) / cells + 1e-30) / (theirs.sum(axis=1) + 1e-30))
    return factors / np.exp(np.average(ratios, weights=precision))
