"""How well the reference explains each row, and how well the genes separate each pair of types."""

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import kernel


@kernel
def agreement_sums(
    block: Block, shares: np.ndarray, weighted: np.ndarray, weights: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """Sum over each row's counts `y`: `y * (shares @ weighted)`, `weights * y * (y - 1)`, and both `gains * y`."""
    sums, fitted = np.zeros((len(shares), 4)), np.empty(len(weights), np.float32)
    for i in range(len(shares)):
        values, genes = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        dense = 8 * len(values) > len(fitted)  # then all genes in order are quicker than the row's own
        fitted[: len(fitted) if dense else len(values)] = 0
        for k in range(shares.shape[1]):
            share, profile = np.float32(shares[i, k]), weighted[k]
            if share > 0 and dense:
                for j in range(len(fitted)):
                    fitted[j] += share * profile[j]
            elif share > 0:
                for p in range(len(values)):
                    fitted[p] += share * profile[genes[p]]
        product = square = first = second = np.float32(0)
        for p in range(len(values)):
            value, j = values[p], genes[p]
            product += fitted[np.intp(j) if dense else p] * value
            square += weights[j] * value * (value - np.float32(1))
            first += gains[0, j] * value
            second += gains[1, j] * value
        sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3] = product, square, first, second
    return sums


@kernel
def excess_sums(shares: np.ndarray, block: Block, depths: np.ndarray) -> np.ndarray:
    """Sum each column's counts beyond what its share of a row's depth and counting noise allow."""
    sums = np.zeros(block.n_columns)
    for i in range(len(depths)):
        values, genes = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        for p in range(len(values)):
            mean = shares[genes[p]] * depths[i]
            if values[p] > mean + 2:
                sums[genes[p]] += max(values[p] - mean - 2 - 3 * np.sqrt(mean), 0)
    return sums


@kernel
def split_information(
    shares: np.ndarray, variances: np.ndarray, linear: np.ndarray, quadratic: np.float32
) -> np.ndarray:
    """Give the Fisher information on the split of a row that holds two types in equal parts, above the diagonal.

    A share `m` has the variance `m * (linear + quadratic * m)`. What the profiles' own noise adds to their
    difference is taken off.
    """
    n_types, n_genes = shares.shape
    information = np.zeros((n_types, n_types))
    for a in range(n_types):
        for b in range(a + 1, n_types):
            total = np.float32(0)
            for j in range(n_genes):
                gap, mean = shares[a, j] - shares[b, j], np.float32(0.5) * (shares[a, j] + shares[b, j])
                noise = variances[a, j] + variances[b, j]
                total += (gap * gap - noise) / (mean * (linear[j] + quadratic * mean) + noise + np.float32(1e-30))
            information[a, b] = total
    return information
