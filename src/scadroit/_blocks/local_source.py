"""Blocks of rows from a matrix in memory or on disk."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from scadroit._blocks.block import Block, as_block, join_blocks, take_rows
from scadroit._blocks.rows import Combine, Task
from scadroit._blocks.threads import thread_map

# A block ends at this many stored values. Those on disk are larger, to spread the cost of each read.
MEMORY_BLOCK_VALUES = 2_000_000
DISK_BLOCK_VALUES = 16_000_000
_MIN_BLOCK_VALUES = 20_000
_ROW_COST = 50  # an empty row still takes work and room for its result
MAX_DISK_THREADS = 3  # reading is serial, so more threads would only hold more blocks


def _read_sparse(data: Any, indices: Any, indptr: np.ndarray, n_columns: int, rows: np.ndarray) -> Block:
    first, last = indptr[rows[0]], indptr[rows[-1] + 1]
    columns = indices[first:last].astype(np.int32, copy=False).view(np.uint32)
    values = data[first:last].astype(np.float32, copy=False)
    return Block(values, columns, indptr[rows] - first, indptr[rows + 1] - first, n_columns)


def _read_dense(matrix: Any, rows: np.ndarray) -> Block:
    return as_block(matrix[rows[0] : rows[-1] + 1], rows - rows[0])


def split_at_changes(keys: np.ndarray) -> list[np.ndarray]:
    """Give the positions of each run of equal keys."""
    return np.split(np.arange(len(keys)), np.flatnonzero(keys[1:] != keys[:-1]) + 1)


@dataclass(frozen=True)
class LocalSource:
    """A matrix that this process reads, and works on with threads."""

    read: Callable[[np.ndarray], Block]
    row_sizes: np.ndarray
    n_columns: int
    n_threads: int
    on_disk: bool = False

    @classmethod
    def from_matrix(cls, matrix: Any, n_threads: int) -> LocalSource:
        """Wrap a matrix in memory, or a dense one on disk."""
        n_rows, n_columns = matrix.shape
        if sparse.issparse(matrix):
            matrix = matrix.tocsr()
            return cls(partial(as_block, matrix), np.diff(matrix.indptr), n_columns, n_threads)
        row_sizes = np.full(n_rows, n_columns)
        if isinstance(matrix, np.ndarray):
            return cls(partial(as_block, matrix), row_sizes, n_columns, n_threads)
        return cls(partial(_read_dense, matrix), row_sizes, n_columns, min(n_threads, MAX_DISK_THREADS), on_disk=True)

    @classmethod
    def from_csr_group(cls, group: Any, n_columns: int, n_threads: int) -> LocalSource:
        """Wrap the three arrays of a CSR matrix on disk."""
        indptr = group["indptr"][...].astype(np.int64)
        read = partial(_read_sparse, group["data"], group["indices"], indptr, n_columns)
        return cls(read, np.diff(indptr), n_columns, min(n_threads, MAX_DISK_THREADS), on_disk=True)

    def split(self, rows: np.ndarray, groups: np.ndarray | None) -> list[np.ndarray]:
        """Cut blocks by the data alone, so that the number of threads cannot change a sum."""
        if self.on_disk:  # a read spans the rows between the wanted ones too
            return split_at_changes(np.cumsum(self.row_sizes + _ROW_COST)[rows] // DISK_BLOCK_VALUES)
        order = np.arange(len(rows)) if groups is None else np.argsort(groups, kind="stable")
        ends = np.cumsum(self.row_sizes[rows[order]] + _ROW_COST) - 1
        size = min(max(ends[-1] // 8 + 1, _MIN_BLOCK_VALUES), MEMORY_BLOCK_VALUES)
        return [order[part] for part in split_at_changes(ends // size)]

    def run(self, jobs: Sequence[tuple[np.ndarray, Task]], description: str) -> Iterator[Any]:
        """Read and work in the same thread, so that only the blocks under way are in memory."""
        return thread_map(
            lambda job: job[1](self.read(job[0])), jobs, self.n_threads, description, ahead=1 if self.on_disk else 2
        )

    def fold(self, jobs: Sequence[tuple[np.ndarray, Task]], combine: Combine | None, description: str) -> Any:
        """Combine results as they arrive. Nothing else holds them, so they can be added in place."""
        return reduce(combine or operator.iadd, self.run(jobs, description))

    def keep(self, jobs: Sequence[tuple[np.ndarray, Task]], n_columns: int) -> LocalSource:
        """Join the blocks into one."""
        joined = join_blocks(list(self.run(jobs, "Reading")))
        return LocalSource(partial(take_rows, joined), joined.ends - joined.starts, n_columns, self.n_threads)
