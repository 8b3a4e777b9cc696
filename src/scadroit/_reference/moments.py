"""The one pass over the cells of a type."""

import math

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import in_place

LOG_DEPTH = 1e4  # cells are scaled to this total before log1p, as in Scanpy and Seurat
MAX_BINNED = 8  # counts up to this go in a histogram, from which their powers follow later
COUNT_BITS = 32
# Columns of the sums that depend on each cell's total.
RAW_TIMES_TOTAL, SHARE, LOG, LOG_SQUARED = range(4)
_BINS = np.arange(1, MAX_BINNED + 1)
_BIN_POWERS = (_BINS[:, None] ** np.arange(3)).astype(np.float64)


def accumulate(
    block: Block, totals: np.ndarray, scaled: np.ndarray, histogram: np.ndarray, powers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add cells to three arrays with a row for each gene.

    `scaled` takes the four sums above, `histogram` the counts from 1 to `MAX_BINNED`, and `powers` the powers 0, 1
    and 2 of all other values. Returns the genes that have counts, their sums, and each larger count as a key
    `gene << COUNT_BITS | count`.
    """
    sums, large = np.zeros(block.n_columns, np.float32), np.empty((block.ends - block.starts).sum(), np.int64)
    small_logs = np.log1p(_BINS / totals[:, None] * LOG_DEPTH)
    counted = np.empty(block.n_columns, np.int32)
    n, n_large = _accumulate(block, totals, small_logs, scaled, histogram, powers, sums, counted, large)
    return counted[:n], sums[:n], large[:n_large]


@in_place
def _accumulate(
    block: Block,
    totals: np.ndarray,
    small_logs: np.ndarray,
    scaled: np.ndarray,
    histogram: np.ndarray,
    powers: np.ndarray,
    sums: np.ndarray,
    counted: np.ndarray,
    large: np.ndarray,
) -> tuple[int, int]:
    data, genes, n_large = block.data, block.indices, 0
    for i in range(len(totals)):
        total, to_share = totals[i], 1 / totals[i]
        for p in range(np.uint64(block.starts[i]), np.uint64(block.ends[i])):
            value, gene = np.float64(data[p]), genes[p]
            count = np.int32(value if value < 2e9 else 2e9)
            if count == value and 0 < count <= MAX_BINNED:
                log = small_logs[i, np.uint64(count - 1)]
                histogram[gene, np.uint64(count - 1)] += 1
            elif value > 0:
                log = math.log1p(value * to_share * LOG_DEPTH)
                powers[gene, 0] += 1
                powers[gene, 1] += value
                powers[gene, 2] += value * value
                large[n_large] = np.int64(gene) << COUNT_BITS | count
                n_large += count == value
            else:
                continue
            sums[gene] += data[p]
            scaled[gene, RAW_TIMES_TOTAL] += value * total
            scaled[gene, SHARE] += value * to_share
            scaled[gene, LOG] += log
            scaled[gene, LOG_SQUARED] += log * log
    n = 0
    for column in range(len(sums)):  # always written and only sometimes kept, which avoids a branch
        gene_sum = sums[column]
        counted[np.uint64(n)], sums[np.uint64(n)] = column, gene_sum
        n += gene_sum > 0
    return n, n_large


def type_moments(
    scaled: np.ndarray,
    histogram: np.ndarray,
    powers: np.ndarray,
    per_cell: np.ndarray | float,
    n_cells: int,
    size: float,
    size_variance: float,
) -> dict[str, np.ndarray]:
    """Give the statistics of one type by name. `per_cell` is one over the number of cells that measured each gene."""
    detection, mean, square = np.multiply((powers + histogram @ _BIN_POWERS).T, per_cell, order="C")
    times_total, share, log_mean, log_square = np.multiply(scaled.T, per_cell, order="C")
    variance, slope = np.maximum(square - mean * mean, 0), mean / (size or 1)
    residual = variance - slope * (2 * (times_total - mean * size) - slope * size_variance)
    return {
        "mean": mean,
        "variance": variance,
        "residual_variance": np.maximum(residual, 0),
        "cpm": share * 1e6,
        "detected": np.minimum(detection, 1) * n_cells,
        "log_mean": log_mean,
        "log_variance": np.maximum(log_square - log_mean * log_mean, 0),
    }
