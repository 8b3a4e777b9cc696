"""Blocks of rows from a Dask array. Dask's current scheduler, local or distributed, does the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
from tqdm import tqdm
from tqdm.dask import TqdmCallback

from scadroit._core.rows import Combine, Task
from scadroit._core.threads import progress_options
from scadroit._data.sources import split_at_changes
from scadroit._kernels.blocks import Block, as_block, take_rows


def _work(task: Task, read: Callable[[Any, np.ndarray], Block], chunk: Any, rows: np.ndarray) -> Any:
    return task(read(chunk, rows))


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
        """Follow the chunks."""
        return split_at_changes(np.searchsorted(self.offsets, rows, side="right"))

    def run(self, jobs: Sequence[tuple[np.ndarray, Task]], description: str) -> Sequence[Any]:
        """Compute all results in one graph."""
        return self._schedule(dask.compute, self._delay(jobs), description)

    def fold(self, jobs: Sequence[tuple[np.ndarray, Task]], combine: Combine, description: str) -> Any:
        """Combine neighbours on the workers, so that one result travels."""
        parts = self._delay(jobs)
        while len(parts) > 1:
            merged = [dask.delayed(combine)(a, b) for a, b in zip(parts[::2], parts[1::2], strict=False)]
            parts = merged + parts[2 * len(merged) :]
        return self._schedule(dask.compute, parts, description)[0]

    def keep(self, jobs: Sequence[tuple[np.ndarray, Task]], n_columns: int) -> DaskSource:
        """Persist the blocks. Dask computes them again if their worker is lost."""
        chunks = self._schedule(dask.persist, self._delay(jobs), "Reading")
        offsets = np.cumsum([0, *(len(rows) for rows, _ in jobs)])
        return replace(self, chunks=chunks, offsets=offsets, read=take_rows, n_columns=n_columns)

    def _delay(self, jobs: Sequence[tuple[np.ndarray, Task]]) -> list[Any]:
        delayed = []
        for rows, task in jobs:
            chunk = np.searchsorted(self.offsets, rows[0], side="right") - 1
            delayed.append(dask.delayed(_work)(task, self.read, self.chunks[chunk], rows - self.offsets[chunk]))
        return delayed

    def _schedule(self, start: Callable[..., Sequence[Any]], delayed: list[Any], description: str) -> Sequence[Any]:
        if _has_client():
            return start(*delayed)
        # Passed in rather than entered as a context, which would register it for every thread's graphs.
        bar = TqdmCallback(tqdm_class=tqdm, **progress_options(description))
        return start(*delayed, num_workers=self.n_threads, callbacks=[bar._callback])


def _has_client() -> bool:
    return hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")
