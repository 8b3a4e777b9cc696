"""Split labelled cells into those of a reference and those that are pooled to test it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.random import Generator

from scadroit._messages import listing, warn
from scadroit.sim._cell_pool import CellPool
from scadroit.sim._requests import Compositions, positive_count, random_compositions

_CELL_FOLDS = 3
_MIN_HELD_OUT_CELLS = 3  # fewer, repeated hundreds of times, would test those cells and not their type
_DONOR_SCATTER = 0.5  # standard deviation of the log of a share


@dataclass(frozen=True)
class Fold:
    """The cells of `pool` whose donor, or split, has the number `code` are held out."""

    pool: CellPool
    code: int
    testable: np.ndarray
    """Mask of the types that have enough held-out cells, and others too."""

    @property
    def name(self) -> str:
        """Name of the donor or split."""
        return self.pool.donor_names[self.code]

    @property
    def training_rows(self) -> np.ndarray:
        """Positions, in the user's object, of the cells that are not held out."""
        return self.pool.rows.index[self.pool.donors != self.code]

    def mixtures(self, kind: str, n_cells: np.ndarray, capture: float, rng: Generator) -> AnnData:
        """Pool held-out cells, in `"random"` shares or in shares around the `"donor"`'s own."""
        held_out = self.pool.take(self.pool.donors == self.code)
        if kind == "random":
            most = int(min(self.testable.sum(), n_cells.min()))
            compositions = random_compositions(self.testable[None], (min(max(most // 2, 2), most), most), n_cells, rng)
        else:
            scatter = rng.lognormal(0, _DONOR_SCATTER, (len(n_cells), len(self.testable)))
            shares = held_out.n_cells * self.testable * scatter
            compositions = Compositions(shares, np.zeros(len(n_cells), np.intp), random=False)
        names = f"{self.name}_" + pd.RangeIndex(1, len(n_cells) + 1).astype(str)
        numbers = compositions.numbers(n_cells, rng)
        mixed = held_out.draw(numbers, names, rng, row_donors=compositions.donors, capture=capture)
        # A type that the reference lacks can be neither found nor falsely found, so it is not scored.
        mixed.obsm["truth"].loc[:, held_out.n_cells[0] == self.pool.n_cells.sum(axis=0)] = np.nan
        return mixed


def split_folds(pool: CellPool, max_folds: int | None, rng: Generator) -> list[Fold]:
    """Give a fold for each donor or, with one donor, for each third of every type's cells."""
    if len(pool.donor_names) < 2:
        splits = np.lexsort([rng.random(len(pool.types)), pool.types]).argsort() % _CELL_FOLDS
        pool = replace(pool, donors=splits, donor_names=np.array([f"split{k + 1}" for k in range(_CELL_FOLDS)], object))
    n_cells = pool.n_cells
    testable = (n_cells >= _MIN_HELD_OUT_CELLS) & (n_cells < n_cells.sum(axis=0))
    usable = testable.sum(axis=1) >= 2
    if not usable.any():
        raise ValueError(
            f"No donor or split has {_MIN_HELD_OUT_CELLS} cells each of two types that the other cells have too. "
            "If each donor gave a single type, leave out sample_key= to split the cells instead."
        )
    if not usable.all():
        warn(f"{listing(pool.donor_names[~usable])} gave too few cells to be mixed, and only serve in the reference.")
    codes = np.flatnonzero(usable)
    if max_folds is not None:
        codes = np.sort(rng.permutation(codes)[: positive_count(max_folds, "max_folds")])
    return [Fold(pool, int(code), testable[code]) for code in codes]
