"""Split each count between a row's first cell, its second cell and the background.

With profiles `p` over all columns, and the row's background `b` as shares of the other sources, the mean is

    m[g] = x[0] * p[first, g] + x[1] * p[second, g] + x[2] * sum over k of b[k] * p[k, g]

The row's `x` is found by EM. As the call may be wrong, a count `y` loses only

    confidence * y * (1 - x[0] * p[first, g] / m[g])

The profiles start as the reference's, and are learned again from the purified counts of singlets.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from scadroit._blocks.block import Block, as_csr
from scadroit._blocks.jit import kernel
from scadroit._blocks.rows import Rows
from scadroit._model.call_settings import CallSettings

CALLED_ROW = np.dtype([("library", "i4"), ("first", "i4"), ("second", "i4"), ("confidence", "f4"), ("scale", "f4")])
"""`library` is -1 for a row that stays as it is, and `second` for a singlet. `scale` brings the row to counts."""


@dataclass(frozen=True)
class Purifier:
    """The profiles of one library."""

    profiles: np.ndarray
    """Columns by sources, in float32."""
    ambient: np.ndarray
    """The share of each source that every row is expected to hold."""
    settings: CallSettings

    def purify(self, counts: sparse.csr_array, rows: np.ndarray, calls: np.ndarray, spill: np.ndarray) -> None:
        """Purify some `rows` of a matrix in place."""
        settings = self.settings
        numbers = (settings.background_weight, settings.split_weight, settings.min_count, settings.purify_steps)
        background = (spill[rows] + self.ambient).astype(np.float32)
        starts, ends = counts.indptr[rows].astype(np.int64), counts.indptr[rows + 1].astype(np.int64)
        block = Block(counts.data, counts.indices.view(np.uint32), starts, ends, counts.shape[1])
        _keep_first(block, self.profiles, calls[rows], background, *numbers)


def learn_purifier(
    reference: np.ndarray, singlets: Rows, calls: np.ndarray, spill: np.ndarray, settings: CallSettings
) -> Purifier:
    """Learn from some singlets. `reference` is types by columns, and zero where a column is none of its genes."""
    mean = reference.mean(axis=0) + 1e-7
    start = np.vstack([reference + settings.reference_floor * mean, mean])
    start /= start.sum(axis=1, keepdims=True)
    cohort = np.bincount(calls["first"], minlength=len(start)) / max(len(calls), 1)
    purifier = Purifier(np.ascontiguousarray(start.T, np.float32), settings.purify_ambient_share * cohort, settings)
    if not len(singlets):
        return purifier
    singlets, weight = singlets.cached(), settings.purify_profile_weight
    for _ in range(settings.purify_rounds):
        observed = singlets.sum(partial(_own_counts, purifier), calls, spill, description="Learning cells")
        expected = observed.sum(axis=1, keepdims=True) * start
        factors = (observed.sum(axis=0) + 0.5) / (expected.sum(axis=0) + 0.5)  # the platform's
        profiles = start * factors * (observed + weight) / (expected * factors + weight)
        profiles /= profiles.sum(axis=1, keepdims=True)
        purifier = Purifier(np.ascontiguousarray(profiles.T, np.float32), purifier.ambient, settings)
    return purifier


def purified(purifiers: Sequence[Purifier], block: Block, calls: np.ndarray, spill: np.ndarray) -> sparse.csr_array:
    """Give a block's purified counts."""
    counts = as_csr(block)
    for code in np.unique(calls["library"][calls["library"] >= 0]):
        purifiers[code].purify(counts, np.flatnonzero(calls["library"] == code), calls, spill)
    counts.eliminate_zeros()
    counts.sort_indices()
    return counts


def _own_counts(purifier: Purifier, block: Block, calls: np.ndarray, spill: np.ndarray) -> np.ndarray:
    counts, rows = as_csr(block), np.arange(len(calls))
    purifier.purify(counts, rows, calls, spill)
    members = sparse.csr_array((calls["scale"], (calls["first"], rows)), (len(purifier.ambient), len(calls)))
    return (members @ counts).toarray()


@kernel
def _keep_first(
    block: Block,
    profiles: np.ndarray,
    calls: np.ndarray,
    background: np.ndarray,
    background_weight: float,
    split_weight: float,
    min_count: float,
    n_steps: int,
) -> None:
    vectors = np.empty((4, block.n_columns), np.float32)
    counts, own, other, stray = vectors[0], vectors[1], vectors[2], vectors[3]
    for i in range(len(calls)):
        start, n = block.starts[i], block.ends[i] - block.starts[i]
        first, second = calls[i]["first"], calls[i]["second"]
        # What comes from neighbours of the row's own types cannot be told from the cells, and does no harm.
        background[i, first] = background[i, second if second >= 0 else first] = 0
        expected = np.float32(1e-9)
        for k in range(profiles.shape[1]):
            expected += background[i, k]
        for j in range(n):
            gene, total = block.indices[start + j], np.float32(0)
            for k in range(profiles.shape[1]):
                total += background[i, k] * profiles[gene, k]
            counts[j], stray[j] = block.data[start + j] * calls[i]["scale"], total / expected
            own[j], other[j] = profiles[gene, first], profiles[gene, second]
        x_stray = expected
        x_other = np.float32((1 - x_stray) / 2 if second >= 0 else 0)
        x_own = np.float32(1 - x_stray - x_other)
        for _ in range(n_steps):
            to_own = to_other = to_stray = np.float32(0)
            for j in range(n):
                ratio = counts[j] / (x_own * own[j] + x_other * other[j] + x_stray * stray[j])
                to_own += ratio * own[j]
                to_other += ratio * other[j]
                to_stray += ratio * stray[j]
            of_own, of_other, of_stray = x_own * to_own, x_other * to_other, x_stray * to_stray
            share = (of_stray + background_weight * expected) / (of_own + of_other + of_stray + background_weight)
            split = (of_other + split_weight / 2) / (of_own + of_other + split_weight) if second >= 0 else 0.0
            x_own, x_other = np.float32((1 - share) * (1 - split)), np.float32((1 - share) * split)
            x_stray = np.float32(share)
        for j in range(n):
            foreign = x_other * other[j] + x_stray * stray[j]
            kept = 1 - calls[i]["confidence"] * foreign / (x_own * own[j] + foreign)
            block.data[start + j] *= kept if kept * max(counts[j], 1) >= min_count else 0
