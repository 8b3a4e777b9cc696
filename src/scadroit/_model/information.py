"""The counting error of each row's proportions, from the curvature of its likelihood."""

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import kernel
from scadroit._model.row_fit import (
    RowModel,
    dot,
    fill_derivatives,
    fill_hessian,
    load_row,
    mix,
    quadratic_of,
    row_buffers,
)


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


def counting_variances(
    block: Block, model: RowModel, costs: np.ndarray, rna: np.ndarray, to_fractions: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Give the variance of each group's sum of `rna * to_fractions`, after those are scaled to a sum of 1.

    A type estimated at zero cannot fall further, so it adds nothing to the others' variance. Its own is that of a
    normal posterior cut off at zero, with the present types free to give way.
    """
    variances = np.zeros((len(rna), groups.max() + 1))
    coverages, room = model.profiles.sum(axis=1), row_buffers(model)
    _fill_variances(block, model, quadratic_of(model), costs, coverages, rna, to_fractions, groups, variances, *room)
    return variances


@kernel
def _fill_variances(
    block: Block,
    model: RowModel,
    quadratic: np.ndarray | None,
    costs: np.ndarray,
    coverages: np.ndarray,
    rna: np.ndarray,
    to_fractions: np.ndarray,
    groups: np.ndarray,
    variances: np.ndarray,
    profiles: np.ndarray,
    vectors: np.ndarray,
) -> None:
    n_rows, n_types = rna.shape
    counts, means, slopes, curvatures = vectors[0], vectors[1], vectors[2], vectors[3]
    hessian, order, x = np.empty((n_types, n_types)), np.empty(n_types, np.uint32), np.empty(n_types)
    to_total, shares = np.empty(n_types), np.empty(variances.shape[1])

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
        fill_derivatives(model.linear, quadratic, counts, means, slopes, curvatures, n)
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
        shares[:] = 0
        for a in range(n_present):
            shares[groups[order[a]]] += x[order[a]] * to_fractions[order[a]] / total
        for group in range(len(shares)):
            variances[i, group] = shares[group] ** 2 * total_variance
        for a in range(n_types):
            k = order[a]
            scale, group = to_fractions[k], groups[k]
            if a < n_present:
                variances[i, group] -= 2 * shares[group] * scale * to_total[a]
                for b in range(n_present):
                    variances[i, group] += (groups[order[b]] == group) * scale * to_fractions[order[b]] * hessian[a, b]
            elif shares[group] == 0:
                curvature = hessian[a, a]
                for b in range(n_present):
                    for c in range(n_present):
                        curvature -= hessian[a, b] * hessian[b, c] * hessian[a, c]
                descent = max(costs[k] - dot(profiles, k, slopes, n), 0)
                # The distance at which the log-likelihood has fallen by 2, as that of two standard errors.
                distance = 2 * scale / (descent + np.sqrt(descent**2 + 4 * max(curvature, 12 / size**2)))
                variances[i, group] = max(variances[i, group], distance**2)
        for group in range(len(shares)):
            variances[i, group] = max(variances[i, group], 0) / total**2
