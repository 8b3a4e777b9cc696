"""Rows of a matrix of any size, wherever it is kept, seen as blocks to sum or to solve."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from scadroit._blocks.block import Block, take_columns

type Task = Callable[[Block], Any]
type Combine = Callable[[Any, Any], Any]


class Source(Protocol):
    """Where a matrix is kept, and what runs work on it."""

    @property
    def n_columns(self) -> int:
        """Width of the matrix."""

    def split(self, rows: np.ndarray, groups: np.ndarray | None) -> list[np.ndarray]:
        """Partition the positions of ascending `rows` into blocks, keeping `groups` together if that is free."""

    def run(self, jobs: Sequence[tuple[np.ndarray, Task]], description: str) -> Iterable[Any]:
        """Run each task on its rows, and give the results in order."""

    def fold(self, jobs: Sequence[tuple[np.ndarray, Task]], combine: Combine | None, description: str) -> Any:
        """Run each task on its rows, and combine the results, or else add them."""

    def keep(self, jobs: Sequence[tuple[np.ndarray, Task]], n_columns: int) -> Source:
        """Run tasks that return blocks, and hold those in memory as a new source."""


@dataclass(frozen=True)
class Rows:
    """Chosen rows and columns of a source. Nothing is read until `sum`, `stack` or `cached` is called.

    Functions get a `Block`, followed by that block's part of each `per_row` array. They may run on
    other machines, so they return their results and change nothing.
    """

    source: Source
    index: np.ndarray
    """Ascending positions in the source."""
    targets: np.ndarray | None = None
    """The column here of each column in the source, or -1. `None` passes blocks on as they are stored."""
    width: int | None = None
    scales: np.ndarray | None = None
    """A factor for each row, applied together with `targets`."""

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n_columns(self) -> int:
        """Width of the blocks."""
        return self.source.n_columns if self.width is None else self.width

    def take(self, rows: np.ndarray) -> Rows:
        """Keep the rows at these ascending positions, or under this mask."""
        return replace(self, index=self.index[rows], scales=None if self.scales is None else self.scales[rows])

    def move_columns(self, targets: np.ndarray, width: int) -> Rows:
        """Move column `j` to `targets[j]`, or drop it at -1. Columns that meet are summed."""
        if self.targets is not None:
            targets = np.append(targets, -1)[self.targets]
        return replace(self, targets=targets.astype(np.int32), width=width)

    def select(self, columns: np.ndarray) -> Rows:
        """Keep these columns, in this order."""
        targets = np.full(self.n_columns, -1)
        targets[columns] = np.arange(len(columns))
        return self.move_columns(targets, len(columns))

    def sum(
        self,
        function: Callable[..., Any],
        *per_row: np.ndarray,
        combine: Combine | None = None,
        groups: np.ndarray | None = None,
        description: str = "Summing",
    ) -> Any:
        """Add up what `function` returns for each block. Without `groups`, blocks are combined in row order."""
        return self.source.fold(self._jobs(function, per_row, groups), combine, description)

    def stack(
        self, function: Callable[..., np.ndarray], *per_row: np.ndarray, description: str = "Solving"
    ) -> np.ndarray:
        """Join the arrays, one entry a row, that `function` returns for each block."""
        stacked, start = None, 0
        for part in self.source.run(self._jobs(function, per_row, None), description):
            if stacked is None:
                stacked = np.empty((len(self), *part.shape[1:]), part.dtype)
            stacked[start : start + len(part)] = part
            start += len(part)
        assert stacked is not None
        return stacked

    def cached(self) -> Rows:
        """Read these rows and columns once, for repeated passes. With Dask they stay on the workers."""
        source = self.source.keep(self._jobs(_unchanged, (), None), self.n_columns)
        return Rows(source, np.arange(len(self)))

    def _jobs(
        self, function: Callable[..., Any], per_row: Sequence[np.ndarray], groups: np.ndarray | None
    ) -> list[tuple[np.ndarray, Task]]:
        jobs: list[tuple[np.ndarray, Task]] = []
        for part in self.source.split(self.index, groups):
            scales = None if self.scales is None else self.scales[part]
            arguments = [values[part] for values in per_row]
            jobs.append((self.index[part], partial(_apply, function, self.targets, self.n_columns, scales, arguments)))
        return jobs


def join_lists(first: tuple[list[Any], Any], second: tuple[list[Any], Any]) -> tuple[list[Any], Any]:
    """Combine results that are a list of per-row arrays together with a sum."""
    return first[0] + second[0], first[1] + second[1]


def _unchanged(block: Block) -> Block:
    return block


def _apply(
    function: Callable[..., Any],
    targets: np.ndarray | None,
    width: int,
    scales: np.ndarray | None,
    arguments: list[np.ndarray],
    block: Block,
) -> Any:
    if targets is not None:
        block = take_columns(block, targets, width, np.ones(len(block.starts)) if scales is None else scales)
    return function(block, *arguments)
