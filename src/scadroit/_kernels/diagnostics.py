"""How well the reference explains each row, and how well the genes separate each pair of types."""

import numpy as np

from scadroit._kernels.blocks import Block
from scadroit._kernels.jit import kernel


@kernel
def agreement_sums(
    block: Block, shares: np.ndarray, weighted: np.ndarray, weights: np.ndarray, foreign: np.ndarray
) -> np.ndarray:
    """Give three sums over each row's counts `y`: of `y * (shares @ weighted)`, `weights * y * (y - 1)` and `foreign * y`."""
    sums = np.zeros((len(shares), 3))
    for i in range(len(shares)):
        values, genes = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        square = outside = np.float32(0)
        for p in range(len(values)):
            square += weights[genes[p]] * values[p] * (values[p] - np.float32(1))
            outside += foreign[genes[p]] * values[p]
        sums[i, 1], sums[i, 2] = square, outside
        for k in range(shares.shape[1]):
            if shares[i, k] > 0:
                product = np.float32(0)
                for p in range(len(values)):
                    product += weighted[k, genes[p]] * values[p]
                sums[i, 0] += shares[i, k] * product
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
