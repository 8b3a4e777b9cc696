"""Blocks of rows from a Dask array. Dask's current scheduler, local or distributed, does the work."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import dask.multiprocessing
import dask.threaded
import numpy as np
from tqdm import tqdm
from tqdm.dask import TqdmCallback

from scadroit._blocks import local_source
from scadroit._blocks.block import Block, as_block, join_blocks, take_rows
from scadroit._blocks.local_source import split_at_changes
from scadroit._blocks.rows import Combine, Task
from scadroit._blocks.threads import progress_options

_MAX_KEPT_BLOCKS = 8


def _work(task: Task, read: Callable[[Any, np.ndarray], Block], chunks: list[Any], rows: list[np.ndarray]) -> Any:
    blocks = [read(chunk, of_chunk) for chunk, of_chunk in zip(chunks, rows, strict=True)]
    return task(blocks[0] if len(blocks) == 1 else join_blocks(blocks))


def _count_values(block: Block) -> int:
    return int((block.ends - block.starts).sum())


@dataclass(frozen=True)
class DaskSource:
    """One delayed object for each chunk of rows."""

    chunks: Sequence[Any]
    offsets: np.ndarray
    read: Callable[[Any, np.ndarray], Block]
    n_columns: int
    n_threads: int

    @classmethod
    def from_array(cls, array: Any, n_threads: int) -> DaskSource:
        """Keep the array's chunks of rows, and join its chunks of columns."""
        array = array.rechunk({1: -1})
        offsets = np.cumsum([0, *array.chunks[0]])
        return cls(list(array.to_delayed().ravel()), offsets, as_block, array.shape[1], n_threads)

    def split(self, rows: np.ndarray, groups: np.ndarray | None) -> list[np.ndarray]:
        """Follow the chunks. Sums by group are large whatever the block, so for those small chunks are joined."""
        chunks = self._chunks_of(rows)
        if groups is not None:
            first = np.arange(self.offsets[chunks[0]], self.offsets[chunks[0] + 1])
            # Fewer values than from disk, as the chunks and their joined copy are in memory together.
            chunks //= max(
                3 * local_source.DISK_BLOCK_VALUES // 4 // (self.run([(first, _count_values)], "Reading")[0] + 1), 1
            )
        return split_at_changes(chunks)

    def run(self, jobs: Sequence[tuple[np.ndarray, Task]], description: str) -> Sequence[Any]:
        """Compute all results in one graph."""
        return self._schedule(dask.compute, self._delay(jobs), description)

    def fold(self, jobs: Sequence[tuple[np.ndarray, Task]], combine: Combine | None, description: str) -> Any:
        """Combine neighbours on the workers, so that one result travels."""
        parts = self._delay(jobs)
        if _is_local():
            # No task is ever repeated here, so one running total can grow in place, in far less memory than a tree.
            parts = [reduce(dask.delayed(combine or operator.iadd), parts)]
        while len(parts) > 1:
            merged = [
                dask.delayed(combine or operator.add)(a, b) for a, b in zip(parts[::2], parts[1::2], strict=False)
            ]
            parts = merged + parts[2 * len(merged) :]
        return self._schedule(dask.compute, parts, description)[0]

    def keep(self, jobs: Sequence[tuple[np.ndarray, Task]], n_columns: int) -> DaskSource:
        """Persist the rows as a few blocks. Dask computes them again if their worker is lost."""
        parts, step = self._delay(jobs), -(-len(jobs) // _MAX_KEPT_BLOCKS)
        joined = [dask.delayed(join_blocks)(parts[start : start + step]) for start in range(0, len(parts), step)]
        chunks = self._schedule(dask.persist, joined, "Reading")
        ends = np.cumsum([0, *(len(rows) for rows, _ in jobs)])
        offsets = np.append(ends[:-1:step], ends[-1])
        return replace(self, chunks=chunks, offsets=offsets, read=take_rows, n_columns=n_columns)

    def _chunks_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def _delay(self, jobs: Sequence[tuple[np.ndarray, Task]]) -> list[Any]:
        delayed = []
        for rows, task in jobs:
            numbers = self._chunks_of(rows)
            parts = split_at_changes(numbers)
            chunks = [self.chunks[numbers[part[0]]] for part in parts]
            positions = [(rows - self.offsets[numbers])[part] for part in parts]
            delayed.append(dask.delayed(_work)(task, self.read, chunks, positions))
        return delayed

    def _schedule(self, start: Callable[..., Sequence[Any]], delayed: list[Any], description: str) -> Sequence[Any]:
        if not _is_local():
            return start(*delayed)
        with TqdmCallback(tqdm_class=tqdm, **progress_options(description)):
            return start(*delayed, num_workers=self.n_threads)


def _is_local() -> bool:
    return dask.base.get_scheduler() in (None, dask.get, dask.threaded.get, dask.multiprocessing.get)
