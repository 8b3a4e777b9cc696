"""Turn what the user asks of simulated mixtures into a composition and a donor for each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.random import Generator

from scadroit._inputs.labels import type_positions
from scadroit._messages import listing
from scadroit.sim._cell_pool import CellPool
from scadroit.sim._draws import random_shares, whole_numbers

type Span = int | tuple[int, int]
type Proportions = Mapping[str, float] | pd.Series | pd.DataFrame


@dataclass(frozen=True)
class Compositions:
    """The shares of the types in each mixture, and the donor whose cells it is made of."""

    shares: np.ndarray
    donors: np.ndarray
    random: bool

    def numbers(self, n_cells: np.ndarray, rng: Generator) -> np.ndarray:
        """Give whole numbers of cells. A type that was chosen at random gets at least one."""
        least = (self.shares > 0) & self.random
        return least + whole_numbers(self.shares, n_cells - least.sum(axis=1), rng)


def positive_count(value: object, argument: str) -> int:
    """Refuse anything but a positive integer."""
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{argument}={value!r} must be a positive integer.")
    return int(value)


def draw_counts(span: Span, size: int, argument: str, rng: Generator) -> np.ndarray:
    """Repeat a number, or draw evenly from a range that includes both its ends."""
    ends = [positive_count(end, argument) for end in (span if isinstance(span, tuple | list) else (span, span))]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"{argument}={span!r} is no range. Give one number, or the lowest and the highest.")
    return rng.integers(ends[0], ends[1] + 1, size)


def random_compositions(available: np.ndarray, n_types: Span | None, room: np.ndarray, rng: Generator) -> Compositions:
    """Take donors in turn, and draw among their `available` types. Row `i` has room for `room[i]` types."""
    n_available = available.sum(axis=1)
    wanted = room if n_types is None else draw_counts(n_types, len(room), "n_types", rng)
    least = 1 if n_types is None else np.min(n_types)
    if least > min(n_available.max(), room.min()):
        raise ValueError(
            f"n_types={n_types!r} cannot be met with {n_available.max()} cell types to draw from and as few as "
            f"{room.min()} cells in a mixture. Lower n_types, or raise n_cells."
        )
    donors = np.resize(np.flatnonzero(n_available >= least), len(room))
    return Compositions(random_shares(available[donors], np.minimum(wanted, room), rng), donors, random=True)


def given_compositions(pool: CellPool, proportions: Proportions, n_rows: int) -> Compositions:
    """Repeat the user's compositions in turn, each from the donors that have all of its types."""
    if not isinstance(proportions, pd.DataFrame | pd.Series | Mapping):
        raise TypeError("proportions= takes a dict such as {'beta': 0.7, 'alpha': 0.3}, or a DataFrame of such rows.")
    table = proportions if isinstance(proportions, pd.DataFrame) else pd.DataFrame([dict(proportions)])
    values = table.fillna(0).to_numpy(np.float64)
    if not (values.size and np.isfinite(values).all() and (values >= 0).all() and values.any(axis=1).all()):
        raise ValueError("proportions= needs shares of at least 0, and a positive one in every row.")
    shares = np.zeros((n_rows, len(pool.names)))
    columns = type_positions(table.columns, pool.names, pool.labels, "proportions")
    shares[:, columns] = (values / values.sum(axis=1, keepdims=True))[np.arange(n_rows) % len(values)]
    suitable = ~((shares > 0) @ (pool.n_cells == 0).T)
    if not (n_suitable := suitable.sum(axis=1)).all():
        raise ValueError(
            f"No donor has cells of all of {listing(pool.labels[shares[n_suitable.argmin()] > 0])}. "
            "Leave out sample_key= to pool across donors."
        )
    turns = np.arange(n_rows) % n_suitable
    return Compositions(shares, (suitable.cumsum(axis=1) > turns[:, None]).argmax(axis=1), random=False)
