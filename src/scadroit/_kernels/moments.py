"""The one pass over the cells of a type."""

import numpy as np

from scadroit._kernels.blocks import Block
from scadroit._kernels.jit import kernel

# Columns of the sums that are kept for each gene.
DETECTED, RAW, RAW_SQUARED, RAW_TIMES_TOTAL, SHARE, LOG, LOG_SQUARED = range(7)
N_SUMS = 7
LOG_DEPTH = 1e4  # cells are scaled to this total before log1p, as in Scanpy and Seurat
MAX_BINNED = 8  # counts up to this go in a dense histogram; the few above it are listed


@kernel
def accumulate(block: Block, totals: np.ndarray, sums: np.ndarray, histogram: np.ndarray) -> tuple:
    """Add cells to `sums` (genes by `N_SUMS`) and `histogram` (genes by `MAX_BINNED`, from a count of 1).

    Returns the gene and the value of every count above `MAX_BINNED`.
    """
    size = 0
    for i in range(len(totals)):
        size += block.ends[i] - block.starts[i]
    large_genes, large_counts, n_large = np.empty(size, np.int32), np.empty(size, np.int32), 0
    small_logs = np.empty(MAX_BINNED)
    for i in range(len(totals)):
        values, genes = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        to_share = 1 / totals[i]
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
                if count == value:
                    large_genes[n_large], large_counts[n_large] = gene, count
                    n_large += 1
            else:
                continue
            sums[gene, DETECTED] += 1
            sums[gene, RAW] += value
            sums[gene, RAW_SQUARED] += value * value
            sums[gene, RAW_TIMES_TOTAL] += value * totals[i]
            sums[gene, SHARE] += value * to_share
            sums[gene, LOG] += log
            sums[gene, LOG_SQUARED] += log * log
    return large_genes[:n_large], large_counts[:n_large]


@kernel
def raw_increase(sums: np.ndarray, before: np.ndarray) -> tuple:
    """List the genes whose raw sum has grown beyond `before`, and by how much. Brings `before` up to date."""
    genes, increase, n = np.empty(len(before) + 1, np.int32), np.empty(len(before) + 1, np.float32), 0
    for gene in range(len(before)):
        genes[n], increase[n] = gene, sums[gene, RAW] - before[gene]
        n += sums[gene, RAW] > before[gene]
        before[gene] = sums[gene, RAW]
    return genes[:n], increase[:n]
