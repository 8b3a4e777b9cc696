"""The block of rows that every kernel reads, and the linear operations on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scadroit._blocks.jit import in_place, kernel


class Block(NamedTuple):
    """Sparse rows. Unlike CSR, rows need not be adjacent, so any rows of a CSR matrix form a block without a copy."""

    data: np.ndarray  # float32
    indices: np.ndarray  # uint32, which spares numba the check for negative indices
    starts: np.ndarray  # int64
    ends: np.ndarray
    n_columns: int


def as_block(matrix: np.ndarray | sparse.sparray | sparse.spmatrix, rows: np.ndarray) -> Block:
    """Give these rows of a matrix in the one layout that kernels are compiled for."""
    if not sparse.issparse(matrix):
        return _compress(np.ascontiguousarray(np.asarray(matrix)[rows], dtype=np.float32))
    csr: sparse.csr_array = matrix.tocsr()  # type: ignore[union-attr]
    data, indices = csr.data, csr.indices
    starts, ends = csr.indptr[rows].astype(np.int64), csr.indptr[rows + 1].astype(np.int64)
    if data.dtype != np.float32 or indices.dtype != np.int32:
        first, last = starts.min(), ends.max()
        if last - first > 2 * (ends - starts).sum():
            return as_block(csr[rows], np.arange(len(rows)))
        data, indices = data[first:last].astype(np.float32), indices[first:last].astype(np.int32, copy=False)
        starts, ends = starts - first, ends - first
    return Block(np.ascontiguousarray(data), np.ascontiguousarray(indices).view(np.uint32), starts, ends, csr.shape[1])


def take_rows(block: Block, rows: np.ndarray) -> Block:
    """Give some rows of a block, sharing its memory."""
    return block._replace(starts=block.starts[rows], ends=block.ends[rows])


def empty_block(n_columns: int) -> Block:
    """Give a block without rows."""
    return Block(
        np.empty(0, np.float32), np.empty(0, np.uint32), np.empty(0, np.int64), np.empty(0, np.int64), n_columns
    )


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Put blocks below each other."""
    offsets = np.cumsum([0, *(len(block.data) for block in blocks[:-1])])
    return Block(
        np.concatenate([block.data for block in blocks]),
        np.concatenate([block.indices for block in blocks]),
        np.concatenate([block.starts + offset for block, offset in zip(blocks, offsets, strict=True)]),
        np.concatenate([block.ends + offset for block, offset in zip(blocks, offsets, strict=True)]),
        blocks[0].n_columns,
    )


def pack(block: Block, n_columns: int | None = None) -> Block:
    """Copy a block, or its first columns, with adjacent rows, no stored zeros and repeated entries summed."""
    n_columns = block.n_columns if n_columns is None else n_columns
    targets = np.arange(block.n_columns, dtype=np.int32)
    targets[n_columns:] = -1
    return take_columns(block, targets, n_columns, np.ones(len(block.ends)))


def as_dense(block: Block) -> np.ndarray:
    """Copy a block into a float64 array."""
    return as_csr(block).astype(np.float64).toarray()


def as_csr(block: Block) -> sparse.csr_array:
    """Copy a block into a SciPy matrix."""
    return view_as_csr(pack(block))


def view_as_csr(packed: Block) -> sparse.csr_array:
    """Show a block that `take_columns` made as a SciPy matrix."""
    indptr, shape = np.append(0, packed.ends).astype(np.int32), (len(packed.ends), packed.n_columns)
    return sparse.csr_array((packed.data, packed.indices.view(np.int32), indptr), shape)


def _room(n_values: int, n_rows: int, n_columns: int) -> Block:
    """Give a block to fill with adjacent rows. Setting a row's end sets the next one's start."""
    bounds = np.zeros(n_rows + 1, np.int64)
    values, indices = np.empty(n_values + 1, np.float32), np.empty(n_values + 1, np.uint32)
    return Block(values, indices, bounds[:-1], bounds[1:], n_columns)


def _trimmed(block: Block, n_values: int) -> Block:
    return block._replace(data=block.data[:n_values], indices=block.indices[:n_values])


def _compress(dense: np.ndarray) -> Block:
    block = _room(int(np.count_nonzero(dense != 0)), *dense.shape)
    return _trimmed(block, _copy_nonzero(dense, block.data, block.indices, block.ends))


@in_place
def _copy_nonzero(dense: np.ndarray, data: np.ndarray, indices: np.ndarray, ends: np.ndarray) -> int:
    n = 0
    for i in range(dense.shape[0]):
        for j in range(dense.shape[1]):
            data[n], indices[n] = dense[i, j], j
            n += dense[i, j] != 0
        ends[i] = n
    return n


def take_columns(block: Block, targets: np.ndarray, n_columns: int, scales: np.ndarray) -> Block:
    """Move column `j` to `targets[j]`, or drop it at -1, and scale each row. Values that meet are summed."""
    taken = _room(int((block.ends - block.starts).sum()), len(block.ends), n_columns)
    n_values = _move(block, targets, scales, np.zeros(n_columns, np.uint64), taken.data, taken.indices, taken.ends)
    return _trimmed(taken, n_values)


@in_place
def _move(
    block: Block,
    targets: np.ndarray,
    scales: np.ndarray,
    after_last: np.ndarray,
    data: np.ndarray,
    indices: np.ndarray,
    ends: np.ndarray,
) -> int:
    """`after_last` has, for each column, the position after its latest value."""
    n, one = np.uint64(0), np.uint64(1)
    for i in range(len(ends)):
        start = end = n
        for p in range(np.uint64(block.starts[i]), np.uint64(block.ends[i])):
            target = targets[block.indices[p]]
            data[end], indices[end] = block.data[p], target  # always written and only sometimes kept: no branch
            end += np.uint64(target >= 0)
        for p in range(start, end):
            value, column = data[p] * scales[i], indices[p]
            if after_last[column] > start:
                data[after_last[column] - one] += value
            elif value != 0:
                data[n], indices[n] = value, column
                after_last[column] = n = n + one
        ends[i] = n
    return n  # type: ignore[return-value]


def column_sums(block: Block, scales: np.ndarray) -> np.ndarray:
    """Sum each column after scaling each row."""
    sums = np.zeros(block.n_columns)
    _add_rows(block, scales, sums)
    return sums


@in_place
def _add_rows(block: Block, scales: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(scales)):
        scale = scales[i]
        for p in range(np.uint64(block.starts[i]), np.uint64(block.ends[i])):
            sums[block.indices[p]] += block.data[p] * scale


@kernel
def row_products(block: Block, matrix: np.ndarray) -> np.ndarray:
    """Compute `block @ matrix`."""
    products = np.zeros((len(block.starts), matrix.shape[1]))
    for i in range(len(block.starts)):
        for p in range(block.starts[i], block.ends[i]):
            value, column = block.data[p], block.indices[p]
            for k in range(matrix.shape[1]):
                products[i, k] += value * matrix[column, k]
    return products


def share_moments(block: Block, totals: np.ndarray) -> np.ndarray:
    """Give each column's sum and sum of squares after dividing rows by `totals`. The block must be packed."""
    scales = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
    return np.stack([column_sums(block, scales), column_sums(block._replace(data=block.data**2), scales**2)])
