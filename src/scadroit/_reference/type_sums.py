"""Sums over cells, which add across blocks."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from scadroit._blocks.block import Block, pack, take_rows
from scadroit._reference import moments


def zeros_for(n_types: int, n_genes: int) -> np.ndarray:
    """Give room for these types' sums in one piece, which the system maps far faster than many small ones."""
    return np.zeros((n_types, (4 + 3 + moments.MAX_BINNED // 2) * n_genes))


@dataclass
class TypeSums:
    """The arrays of `moments.accumulate` for one type, and its raw sums for each donor."""

    scaled: np.ndarray
    histogram: np.ndarray
    powers: np.ndarray
    large: list[tuple[np.ndarray, np.ndarray]]
    """Pieces of the histogram of large counts: keys, and their numbers of cells."""
    donor_sums: sparse.csr_array

    @classmethod
    def of(cls, block: Block, totals: np.ndarray, donors: np.ndarray, n_donors: int, zeros: np.ndarray) -> Self:
        """Sum cells of one type, of which there may be none, into a row of `zeros_for`."""
        n_genes = block.n_columns
        scaled, powers, bins = (part.reshape(n_genes, -1) for part in np.split(zeros, [4 * n_genes, 7 * n_genes]))
        arrays = scaled, bins.view(np.int32), powers
        parts, row_lengths = [], np.zeros(n_donors + 1, np.int32)
        for donor in np.unique(donors) if len(donors) else [0]:
            rows = np.flatnonzero(donors == donor)
            parts.append(moments.accumulate(take_rows(block, rows), totals[rows], *arrays))
            row_lengths[donor + 1] = len(parts[-1][0])
        genes, sums, large = map(np.concatenate, zip(*parts, strict=True))
        donor_sums = sparse.csr_array((sums, genes, np.cumsum(row_lengths, dtype=np.int32)), (n_donors, n_genes))
        donor_sums.has_canonical_format = True
        return cls(*arrays, [np.unique(large, return_counts=True)], donor_sums)

    def __iadd__(self, other: TypeSums) -> Self:
        self.scaled += other.scaled
        self.histogram += other.histogram
        self.powers += other.powers
        self.donor_sums += other.donor_sums
        self.large += other.large
        if sum(len(keys) for keys, _ in self.large) > 4 * len(self.large[0][0]):
            self.large = [self.large_histogram()]
        return self

    def large_histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Join the pieces, in ascending order of keys."""
        if len(self.large) == 1:
            return self.large[0]
        keys, cells = map(np.concatenate, zip(*self.large, strict=True))
        keys, positions = np.unique(keys, return_inverse=True)
        return keys, np.bincount(positions, cells).astype(np.int64)


@dataclass
class BlockSums:
    """Holds only the types that occur, so that blocks of few types are small and join without a copy."""

    types: dict[int, TypeSums]
    surveys: list[tuple[np.ndarray, np.ndarray]]
    """Positions of cells, and their survey."""

    @classmethod
    def of(
        cls,
        n_donors: int,
        block: Block,
        survey: np.ndarray,
        types: np.ndarray,
        donors: np.ndarray,
        positions: np.ndarray,
    ) -> Self:
        """Sum the cells of a block that have valid counts."""
        if survey["unordered"].any():
            block = pack(block)
        totals = np.ascontiguousarray(survey["total"])
        codes = np.where(np.isfinite(totals) & (totals > 0) & (survey["negative"] == 0), types, -1)
        sums, present = {}, np.unique(codes[codes >= 0])
        for code, zeros in zip(present, zeros_for(len(present), block.n_columns), strict=True):
            rows = np.flatnonzero(codes == code)
            sums[int(code)] = TypeSums.of(take_rows(block, rows), totals[rows], donors[rows], n_donors, zeros)
        return cls(sums, [(positions, survey)])

    def __iadd__(self, other: BlockSums) -> Self:
        # One new type would keep the memory of its whole block alive.
        few_new = len(other.types.keys() - self.types.keys()) < len(other.types) / 2
        for code, sums in other.types.items():
            if code in self.types:
                self.types[code] += sums
            else:
                self.types[code] = deepcopy(sums) if few_new else sums
        self.surveys += other.surveys
        return self

    def __add__(self, other: BlockSums) -> BlockSums:
        copies = {code: deepcopy(sums) if code in other.types else sums for code, sums in self.types.items()}
        return BlockSums(copies, list(self.surveys)).__iadd__(other)
