"""The block of rows that every kernel reads, and the linear operations on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scadroit._blocks.jit import kernel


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
    packed = pack(block)
    indptr = np.append(0, packed.ends).astype(np.int32)
    return sparse.csr_array((packed.data, packed.indices.view(np.int32), indptr), (len(block.ends), block.n_columns))


@kernel
def _compress(dense: np.ndarray) -> Block:
    n_rows, n_columns = dense.shape
    size = 1
    for i in range(n_rows):
        for j in range(n_columns):
            size += dense[i, j] != 0
    data, indices = np.empty(size, np.float32), np.empty(size, np.uint32)
    starts, ends = np.empty(n_rows, np.int64), np.empty(n_rows, np.int64)
    n = 0
    for i in range(n_rows):
        starts[i] = n
        for j in range(n_columns):
            data[n], indices[n] = dense[i, j], j
            n += dense[i, j] != 0
        ends[i] = n
    return Block(data[:n], indices[:n], starts, ends, n_columns)


@kernel
def take_columns(block: Block, targets: np.ndarray, n_columns: int, scales: np.ndarray) -> Block:
    """Move column `j` to `targets[j]`, or drop it at -1, and scale each row. Values that meet are summed."""
    n_rows, size = len(block.starts), 1
    for i in range(n_rows):
        size += block.ends[i] - block.starts[i]
    data, indices = np.empty(size, np.float32), np.empty(size, np.uint32)
    starts, ends = np.empty(n_rows, np.int64), np.empty(n_rows, np.int64)
    place = np.empty(n_columns, np.int64)
    place[:] = -1
    n = 0
    for i in range(n_rows):
        values, columns = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        starts[i] = n
        kept_values, kept_columns, kept = data[n:], indices[n:], np.uint64(0)
        for p in range(len(values)):  # always written and only sometimes kept, which avoids a branch
            target = targets[columns[p]]
            kept_values[kept], kept_columns[kept] = values[p], target
            kept += np.uint64(target >= 0)
        for q in range(kept):
            value, column = kept_values[q] * scales[i], kept_columns[q]
            if place[column] >= starts[i]:
                data[place[column]] += value
            elif value != 0:
                data[n], indices[n], place[column] = value, column, n
                n += 1
        ends[i] = n
    return Block(data[:n], indices[:n], starts, ends, n_columns)


@kernel
def column_sums(block: Block, scales: np.ndarray) -> np.ndarray:
    """Sum each column after scaling each row."""
    sums = np.zeros(block.n_columns)
    for i in range(len(block.starts)):
        values, columns = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        for p in range(len(values)):
            sums[columns[p]] += values[p] * scales[i]
    return sums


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
