"""Blocks of rows from a matrix in memory or on disk."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import anndata as ad
import numpy as np
from scipy import sparse

from scadroit._core.rows import Combine, Source, Task
from scadroit._core.threads import thread_map
from scadroit._kernels.blocks import Block, as_block, join_blocks, take_rows

# A block ends at this many stored values. Those on disk are larger, to spread the cost of each read.
MEMORY_BLOCK_VALUES = 2_000_000
DISK_BLOCK_VALUES = 16_000_000
_MIN_BLOCK_VALUES = 20_000
_ROW_COST = 50  # an empty row still takes work and room for its result
MAX_DISK_THREADS = 3  # reading is serial, so more threads would only hold more blocks


def open_source(matrix: Any, n_threads: int) -> Source:
    """Wrap a dense, sparse, backed or Dask matrix."""
    if "dask.array" in sys.modules and isinstance(matrix, sys.modules["dask.array"].Array):
        from scadroit._data.dask_source import DaskSource

        return DaskSource.from_array(matrix, n_threads)
    if isinstance(matrix, ad.abc.CSCDataset):
        matrix = matrix.to_memory()  # every row of it is spread over the whole file
    n_rows, n_columns = matrix.shape
    if sparse.issparse(matrix):
        matrix = matrix.tocsr()
        return LocalSource(partial(as_block, matrix), np.diff(matrix.indptr), n_columns, n_threads)
    if isinstance(matrix, np.ndarray):
        return LocalSource(partial(as_block, matrix), np.full(n_rows, n_columns), n_columns, n_threads)
    n_threads = min(n_threads, MAX_DISK_THREADS)
    if isinstance(matrix, ad.abc.CSRDataset):
        indptr = matrix.group["indptr"][...].astype(np.int64)
        read = partial(_read_sparse, matrix.group["data"], matrix.group["indices"], indptr, n_columns)
        return LocalSource(read, np.diff(indptr), n_columns, n_threads, on_disk=True)
    return LocalSource(partial(_read_dense, matrix), np.full(n_rows, n_columns), n_columns, n_threads, on_disk=True)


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
