"""The counting error of each row's proportions, from the curvature of its likelihood."""

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import kernel
from scadroit._model.row_fit import RowModel, differentiate, dot, fill_hessian, load_row, mix, row_buffers, type_totals


@kernel
def _invert(matrix: np.ndarray, n: int) -> None:
    """Invert the leading block of a positive definite matrix in place, by Gauss-Jordan sweeps."""
    for pivot in range(n):
        inverse = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for b in range(n):
            matrix[pivot, b] *= inverse
        for a in range(n):
            if a != pivot:
                factor, matrix[a, pivot] = matrix[a, pivot], 0
                for b in range(n):
                    matrix[a, b] -= factor * matrix[pivot, b]


@kernel
def counting_variances(block: Block, model: RowModel, rna: np.ndarray, to_fractions: np.ndarray) -> np.ndarray:
    """Give the variance of each of `rna * to_fractions` after they are scaled to a sum of 1.

    A type estimated at zero cannot fall further, so it adds nothing to the others' variance. Its own is that of a
    normal posterior cut off at zero, with the present types free to give way.
    """
    n_rows, n_types = rna.shape
    variances = np.zeros((n_rows, n_types))
    profiles, vectors = row_buffers(model)
    counts, means, slopes, curvatures = vectors[0], vectors[1], vectors[2], vectors[3]
    hessian, order, x = np.empty((n_types, n_types)), np.empty(n_types, np.uint32), np.empty(n_types)
    (coverages, costs), to_total = type_totals(model), np.empty(n_types)

    for i in range(n_rows):
        size = covered = total = 0.0
        for p in range(block.starts[i], block.ends[i]):
            size += block.data[p]
        n_present, n_absent = 0, 0
        for k in range(n_types):
            covered += rna[i, k] * coverages[k]
            n_present += rna[i, k] > 0
        size = max(size, 1e-3) / covered
        for k in range(n_types):
            x[k] = rna[i, k] * size
            total += x[k] * to_fractions[k]
            order[k - n_absent if x[k] > 0 else n_present + n_absent] = k
            n_absent += x[k] == 0
        n = load_row(block, i, model, counts, profiles)
        mix(profiles, x, means, n)
        differentiate(model, counts, means, slopes, curvatures, n)
        fill_hessian(profiles, curvatures, order, n_types, hessian, n)
        for a in range(n_types):
            hessian[a, a] += 1e-5 * hessian[a, a] + 12 / size**2  # no share varies more than a uniform one
            if model.dense:
                hessian[a, a] += model.pseudocount / max(x[order[a]], 1e-9 * size) ** 2
        _invert(hessian, n_present)

        total_variance = 0.0
        for a in range(n_present):
            to_total[a] = 0
            for b in range(n_present):
                to_total[a] += hessian[a, b] * to_fractions[order[b]]
            total_variance += to_total[a] * to_fractions[order[a]]
        for a in range(n_types):
            k = order[a]
            scale, share = to_fractions[k], x[k] * to_fractions[k] / total
            if a < n_present:
                variance = scale**2 * hessian[a, a] - 2 * share * scale * to_total[a] + share**2 * total_variance
            else:
                curvature = hessian[a, a]
                for b in range(n_present):
                    for c in range(n_present):
                        curvature -= hessian[a, b] * hessian[b, c] * hessian[a, c]
                descent = max(costs[k] - dot(profiles, k, slopes, n), 0)
                # The distance at which the log-likelihood has fallen by 2, as that of two standard errors.
                variance = (2 * scale / (descent + np.sqrt(descent**2 + 4 * max(curvature, 12 / size**2)))) ** 2
            variances[i, k] = max(variance, 0) / total**2
    return variances
