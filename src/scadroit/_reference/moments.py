"""The one pass over the cells of a type."""

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import kernel

LOG_DEPTH = 1e4  # cells are scaled to this total before log1p, as in Scanpy and Seurat
MAX_BINNED = 8  # counts up to this go in a histogram, from which their powers follow later
COUNT_BITS = 32
# Columns of the sums that depend on each cell's total.
RAW_TIMES_TOTAL, SHARE, LOG, LOG_SQUARED = range(4)


@kernel
def accumulate(
    block: Block, totals: np.ndarray, scaled: np.ndarray, histogram: np.ndarray, powers: np.ndarray
) -> tuple:
    """Add cells to three arrays with a row for each gene.

    `scaled` takes the four sums above, `histogram` the counts from 1 to `MAX_BINNED`, and `powers` the powers 0, 1
    and 2 of all other values. Returns the genes that have counts, their sums, and each larger count as a key
    `gene << COUNT_BITS | count`.
    """
    size, n_genes = 0, block.n_columns
    for i in range(len(totals)):
        size += block.ends[i] - block.starts[i]
    large, n_large = np.empty(size, np.int64), 0
    small_logs, sums = np.empty(MAX_BINNED), np.zeros(n_genes + 1, np.float32)
    for i in range(len(totals)):
        values, genes = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        total, to_share = totals[i], 1 / totals[i]
        for slot in range(MAX_BINNED):
            small_logs[slot] = np.log1p((slot + 1) * to_share * LOG_DEPTH)
        for p in range(len(values)):
            value, gene = np.float64(values[p]), genes[p]
            count = np.int64(min(value, 2e9))
            if count == value and 0 < count <= MAX_BINNED:
                log = small_logs[np.uint64(count - 1)]
                histogram[gene, np.uint64(count - 1)] += 1
            elif value > 0:
                log = np.log1p(value * to_share * LOG_DEPTH)
                powers[gene, 0] += 1
                powers[gene, 1] += value
                powers[gene, 2] += value * value
                large[n_large] = np.int64(gene) << COUNT_BITS | count
                n_large += count == value
            else:
                continue
            sums[gene] += values[p]
            scaled[gene, RAW_TIMES_TOTAL] += value * total
            scaled[gene, SHARE] += value * to_share
            scaled[gene, LOG] += log
            scaled[gene, LOG_SQUARED] += log * log
    counted, n = np.empty(n_genes + 1, np.int32), np.uint64(0)
    for column in range(n_genes):
        gene_sum = sums[column]
        counted[n], sums[n] = column, gene_sum
        n += np.uint64(gene_sum > 0)
    return counted[:n], sums[:n], large[:n_large]


@kernel
def type_moments(
    scaled: np.ndarray, histogram: np.ndarray, powers: np.ndarray, n_cells: int, size: float, size_variance: float
) -> np.ndarray:
    """Give, as rows, the mean, variance, residual variance, CPM, cells detected, and mean and variance of the logs."""
    moments = np.empty((7, len(scaled)))
    for gene in range(len(scaled)):
        detected, raw, squares = powers[gene, 0], powers[gene, 1], powers[gene, 2]
        for slot in range(MAX_BINNED):
            detected += histogram[gene, slot]
            raw += histogram[gene, slot] * (slot + 1)
            squares += histogram[gene, slot] * (slot + 1) ** 2
        mean, log_mean = raw / n_cells, scaled[gene, LOG] / n_cells
        variance, share = max(squares / n_cells - mean * mean, 0), mean / size if size > 0 else 0.0
        covariance = scaled[gene, RAW_TIMES_TOTAL] / n_cells - mean * size
        moments[0, gene], moments[1, gene] = mean, variance
        moments[2, gene] = max(variance - share * (2 * covariance - share * size_variance), 0)
        moments[3, gene], moments[4, gene] = scaled[gene, SHARE] / n_cells * 1e6, detected
        moments[5, gene], moments[6, gene] = log_mean, max(scaled[gene, LOG_SQUARED] / n_cells - log_mean**2, 0)
    return moments
