"""Draw compositions and cells for mixtures, and add the cells up. A design is a matrix of mixtures by cells."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy import sparse

from scadroit._blocks.block import Block, as_csr
from scadroit._blocks.rows import Rows

_MAX_GATHERED_PER_MIXTURE = 20  # so few cells take about as much memory as the mixtures, and are faster summed at once


def random_shares(available: np.ndarray, n_types: np.ndarray, rng: Generator) -> np.ndarray:
    """Choose up to `n_types` of each row's available types, and give them shares that are uniform on the simplex."""
    places = np.where(available, rng.random(available.shape), 1).argsort(axis=1).argsort(axis=1)
    shares = rng.exponential(size=available.shape) * (available & (places < n_types[:, None]))
    return shares / shares.sum(axis=1, keepdims=True)


def whole_numbers(shares: np.ndarray, totals: np.ndarray, rng: Generator) -> np.ndarray:
    """Split each total by its shares, rounding up or down at random so that the expectation is exact."""
    bounds = shares.cumsum(axis=1)
    bounds = np.floor((bounds / bounds[:, -1:] * totals[:, None]).round(9) + rng.random((len(shares), 1)))
    return np.diff(bounds, axis=1, prepend=0).astype(np.int64)


def whole_cells(
    types: np.ndarray, donors: np.ndarray, numbers: np.ndarray, row_donors: np.ndarray, rng: Generator
) -> sparse.csr_array:
    """Give the design that draws `numbers[row, type]` cells of each row's donor, with replacement."""
    entries = []
    for k, rows, candidates in _pools(types, donors, numbers, row_donors):
        repeated = np.repeat(rows, numbers[rows, k])
        entries.append((np.ones(len(repeated)), repeated, rng.choice(candidates, len(repeated))))
    return _design(entries, (len(numbers), len(types)))


def weighted_cells(
    types: np.ndarray, donors: np.ndarray, shares: np.ndarray, row_donors: np.ndarray, n_cells: int, rng: Generator
) -> sparse.csr_array:
    """Give the design of the AdRoit paper's Eq. 25: `n_cells` different cells of each type, weighted by its share."""
    entries = []
    for k, rows, candidates in _pools(types, donors, shares, row_donors):
        drawn = candidates[_distinct_draws(len(candidates), len(rows), n_cells, rng)]
        entries.append((np.repeat(shares[rows, k], n_cells), np.repeat(rows, n_cells), drawn.ravel()))
    return _design(entries, (len(shares), len(types)))


def add_up(cells: Rows, design: sparse.csr_array) -> sparse.csr_array:
    """Compute `design @ cells`, reading only the cells that it uses."""
    by_cell = sparse.csr_array(design.T)
    used = np.flatnonzero(np.diff(by_cell.indptr))
    if len(used) <= _MAX_GATHERED_PER_MIXTURE * design.shape[0]:
        gathered = cells.take(used).sum(_listed, description="Reading cells")
        return sparse.csr_array(by_cell[used].T) @ sparse.vstack(gathered, format="csr")
    parts = cells.take(used).sum(_block_product, by_cell[used], combine=_add_alike, description="Pooling cells")
    return sum(parts[-2::-1], parts[-1])


def thin(counts: sparse.csr_array, capture: float, rng: Generator) -> None:
    """Keep each molecule with the chance `capture`, in place. Fractions of a molecule are first rounded at random."""
    molecules = counts.data.astype(np.int64)
    if (fractions := counts.data - molecules).any():
        molecules += rng.random(len(molecules)) < fractions
    counts.data = rng.binomial(molecules, capture).astype(counts.dtype)
    counts.eliminate_zeros()


def _pools(
    types: np.ndarray, donors: np.ndarray, amounts: np.ndarray, row_donors: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield, for each donor and type, the type, the rows that need it, and the cells to draw from."""
    for donor in np.unique(row_donors):
        rows, cells = np.flatnonzero(row_donors == donor), np.flatnonzero(donors == donor)
        for k in np.flatnonzero(amounts[rows].any(axis=0)):
            yield int(k), rows[amounts[rows, k] > 0], cells[types[cells] == k]


def _distinct_draws(n_candidates: int, n_rows: int, n_draws: int, rng: Generator) -> np.ndarray:
    """Draw without replacement for all rows at once (Floyd's algorithm), or with it if there are too few."""
    if n_candidates < n_draws:
        return rng.integers(n_candidates, size=(n_rows, n_draws))
    drawn = np.empty((n_rows, n_draws), np.intp)
    for step, last in enumerate(range(n_candidates - n_draws, n_candidates)):
        draw = rng.integers(last + 1, size=n_rows)
        drawn[:, step] = np.where((drawn[:, :step] == draw[:, None]).any(axis=1), last, draw)
    return drawn


def _design(entries: list[tuple[np.ndarray, np.ndarray, np.ndarray]], shape: tuple[int, int]) -> sparse.csr_array:
    weights, rows, cells = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((weights, (rows.astype(np.int32), cells.astype(np.int32))), shape)


def _listed(block: Block) -> list[sparse.csr_array]:
    return [as_csr(block)]


def _block_product(block: Block, weights: sparse.csr_array) -> list[sparse.csr_array]:
    return [sparse.csr_array(weights.T) @ as_csr(block)]


def _add_alike(earlier: list[sparse.csr_array], later: list[sparse.csr_array]) -> list[sparse.csr_array]:
    """Add only sums of like size, since adding every block to one large sparse sum would take quadratic time."""
    parts = earlier + later
    while len(parts) > 1 and 2 * parts[-1].nnz >= parts[-2].nnz:
        parts[-2:] = [parts[-2] + parts[-1]]
    return parts
