"""Each gene's expression in each type of the mixtures, and each type's part of the counts."""

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import kernel
from scadroit._model.nnls import minimize

_DEGREES_OF_FREEDOM = 3


@kernel
def regression_sums(block: Block, scales: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each column `u` of the scaled rows, sum `weights * u` times each type's share, and then times `u`."""
    n_types = shares.shape[1]
    sums = np.zeros((block.n_columns, n_types + 1))
    for i in range(len(shares)):
        for p in range(block.starts[i], block.ends[i]):
            value, gene = block.data[p] * scales[i], block.indices[p]
            for k in range(n_types):
                sums[gene, k] += weights[i] * value * shares[i, k]
            sums[gene, n_types] += weights[i] * value * value
    return sums


@kernel
def posterior_profiles(
    gram: np.ndarray,
    types: np.ndarray,
    products: np.ndarray,
    noise: np.ndarray,
    centres: np.ndarray,
    variances: np.ndarray,
    common: float,
) -> np.ndarray:
    """Regress each gene on the shares of its `types`, with non-negative coefficients and a prior around `centres`.

    Each coefficient strays on its own by a Student-t with scale `sqrt(variances)`, so that a change goes to one type
    rather than a little to all. They also move together, with the relative variance `common`.
    """
    n_genes, n_types = centres.shape
    profiles, precisions = centres.copy(), np.empty(n_types)
    matrix, linear = np.empty((n_types, n_types)), np.empty(n_types)
    work, free = np.empty((n_types + 1, n_types)), np.empty(n_types, np.uint32)
    for gene in range(n_genes):
        x, centre = profiles[gene], centres[gene]
        for k in range(n_types):
            precisions[k] = 1 / variances[gene, k]
        for _ in range(8):
            shared = 1 / common
            for k in range(n_types):
                shared += centre[k] ** 2 * precisions[k]
            for a in range(n_types):
                pull = centre[a] * precisions[a] / shared
                for b in range(n_types):
                    matrix[a, b] = gram[types[gene, a], types[gene, b]] / noise[gene] - pull * centre[b] * precisions[b]
                matrix[a, a] += precisions[a]
                linear[a] = products[gene, a] / noise[gene] + pull / common
            minimize(matrix, linear, x, work, free)
            factor, change = 1.0, 0.0
            for k in range(n_types):
                factor += centre[k] * precisions[k] * (x[k] - centre[k]) / shared
            for k in range(n_types):
                updated = (_DEGREES_OF_FREEDOM + 1) / (
                    _DEGREES_OF_FREEDOM * variances[gene, k] + (x[k] - factor * centre[k]) ** 2
                )
                change, precisions[k] = max(change, abs(updated / precisions[k] - 1)), updated
            if change < 0.05:
                break
    return profiles


@kernel
def type_counts(block: Block, shares: np.ndarray, profiles: np.ndarray, wanted: int) -> Block:
    """Scale each value by one type's part in its fitted mean. `profiles` is genes by types."""
    data = np.empty_like(block.data)
    for i in range(len(shares)):
        for p in range(block.starts[i], block.ends[i]):
            gene, mean = block.indices[p], 0.0
            for k in range(shares.shape[1]):
                mean += shares[i, k] * profiles[gene, k]
            data[p] = block.data[p] * shares[i, wanted] * profiles[gene, wanted] / mean
    return Block(data, block.indices, block.starts, block.ends, block.n_columns)
