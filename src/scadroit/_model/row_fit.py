"""Fit each row's counts `y` by `m = amounts @ profiles`, with variance `m * (linear + quadratic * m)`."""

from typing import NamedTuple

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import inlined, kernel
from scadroit._model.nnls import minimize

_EM_STEPS = 4
_MAX_NEWTON_STEPS = 100
_LANES = 32  # rows are padded to a multiple of this, so that loops over genes have no scalar tail
_RIDGE = 1e-5  # of the Hessian's diagonal, well above float32's rounding
# The squared length, in standard errors, of a step that ends the fit. Sparse rows converge quadratically.
_SPARSE_TOLERANCE, _DENSE_TOLERANCE = 3e-2, 1e-6


class RowModel(NamedTuple):
    """What the rows of one cohort share."""

    profiles: np.ndarray
    """Each gene's share of a type's RNA, types by genes. This and the next two are float32."""
    linear: np.ndarray
    quadratic: np.ndarray
    """Unless `dense`, this is zero: the genes without counts then cost one constant for each type."""
    pseudocount: float
    """The prior's pull away from zero, in `dense` rows."""
    dense: bool


def costs_of(model: RowModel) -> np.ndarray:
    """Give what a unit of each type costs a sparse row that has no counts. Dense rows visit every gene instead."""
    return (model.profiles @ (1 / model.linear)).astype(np.float64) * (not model.dense)


@inlined
def dot(matrix: np.ndarray, row: int, vector: np.ndarray, n: int) -> np.float32:
    """Multiply the first `n` entries of a matrix's row and of a vector."""
    total = np.float32(0)
    for j in range(n):
        total += matrix[row, j] * vector[j]
    return total


@inlined
def mix(profiles: np.ndarray, amounts: np.ndarray, means: np.ndarray, n: int) -> None:
    """Set the first `n` means to `amounts @ profiles`."""
    for j in range(n):
        means[j] = 1e-12
    for k in range(len(amounts)):
        if amounts[k] > 0:
            amount = np.float32(amounts[k])
            for j in range(n):
                means[j] += amount * profiles[k, j]


@inlined
def _spread(block: Block, row: int, counts: np.ndarray) -> None:
    for j in range(len(counts)):
        counts[j] = 0
    for p in range(block.starts[row], block.ends[row]):
        counts[block.indices[p]] = block.data[p]


@kernel
def load_row(block: Block, row: int, model: RowModel, counts: np.ndarray, profiles: np.ndarray) -> int:
    """Give the number of entries to work on: all genes of a dense row, or else those with counts.

    For the latter, the counts are weighted and their genes' profiles are gathered.
    """
    if model.dense:
        _spread(block, row, counts)
        return block.n_columns
    values, genes = block.data[block.starts[row] : block.ends[row]], block.indices[block.starts[row] : block.ends[row]]
    for j in range(len(genes)):
        counts[j] = values[j] / model.linear[genes[j]]
    for k in range(len(profiles)):
        for j in range(len(genes)):
            profiles[k, j] = model.profiles[k, genes[j]]
    padded = (len(genes) + _LANES - 1) // _LANES * _LANES
    for j in range(len(genes), padded):
        counts[j] = 0
    return padded


@kernel
def row_buffers(model: RowModel) -> tuple[np.ndarray, np.ndarray]:
    """Give room for `load_row`'s profiles, and for five vectors as long as a row."""
    n_rows, room = len(model.profiles) + 5, (model.profiles.shape[1] // _LANES + 1) * _LANES + 16
    memory = np.zeros(n_rows * room + 16, np.float32)
    skipped = (64 - np.int64(memory.ctypes.data % 64)) // 4  # rows that start on a cache line are a fifth faster
    table = memory[skipped : skipped + n_rows * room].reshape(n_rows, room)
    return model.profiles if model.dense else table[5:], table[:5]


@inlined
def differentiate(
    model: RowModel, counts: np.ndarray, means: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray, n: int
) -> None:
    """Set the likelihood's first and negated second derivatives in the means, less the constant of sparse rows."""
    if model.dense:
        for j in range(n):
            ratio = model.linear[j] + model.quadratic[j] * means[j]
            precision = np.float32(1) / (means[j] * ratio)
            slopes[j] = (counts[j] - means[j]) * precision
            observed = np.float32(1) + slopes[j] * (ratio + model.quadratic[j] * means[j])
            curvatures[j] = max(observed, np.float32(0.5)) * precision  # never far below the expected one
    else:
        for j in range(n):
            inverse = np.float32(1) / means[j]
            slopes[j] = counts[j] * inverse
            curvatures[j] = counts[j] * inverse * inverse


@inlined
def fill_hessian(
    profiles: np.ndarray, curvatures: np.ndarray, chosen: np.ndarray, n_chosen: int, hessian: np.ndarray, n: int
) -> None:
    """Set the Hessian among the `chosen` types, two rows at a time to halve the reading."""
    for a in range(0, n_chosen, 2):
        next_a = min(a + 1, n_chosen - 1)
        first, second = chosen[a], chosen[next_a]
        for b in range(0, next_a + 1, 2):
            next_b = min(b + 1, next_a)
            third, fourth = chosen[b], chosen[next_b]
            sum_13 = sum_14 = sum_23 = sum_24 = np.float32(0)
            for j in range(n):
                left, right = profiles[first, j] * curvatures[j], profiles[second, j] * curvatures[j]
                sum_13 += left * profiles[third, j]
                sum_14 += left * profiles[fourth, j]
                sum_23 += right * profiles[third, j]
                sum_24 += right * profiles[fourth, j]
            hessian[a, b] = hessian[b, a] = sum_13
            hessian[a, next_b] = hessian[next_b, a] = sum_14
            hessian[next_a, b] = hessian[b, next_a] = sum_23
            hessian[next_a, next_b] = hessian[next_b, next_a] = sum_24


@inlined
def _advance(
    counts: np.ndarray, curvatures: np.ndarray, means: np.ndarray, target_means: np.ndarray, n: int
) -> tuple[np.float32, np.float32]:
    """Move the means to their target, or less far if that would take away most of what explains a count.

    Returns the part of the way that is left, and the squared length of the whole way.
    """
    distance, n_steep = np.float32(0), np.int32(0)
    for j in range(n):
        change = target_means[j] - means[j]
        distance += curvatures[j] * change * change
        n_steep = np.int32(n_steep + ((counts[j] > 0) & (target_means[j] < np.float32(0.1) * means[j])))
    left = np.float32(0)
    for j in range(n if n_steep else 0):
        if counts[j] > 0 and target_means[j] < np.float32(0.1) * means[j]:
            left = max(left, np.float32(1) - np.float32(0.9) * means[j] / (means[j] - target_means[j]))
    for j in range(n):
        means[j] = target_means[j] + left * (means[j] - target_means[j])
    return left, distance


@kernel
def fit_rows(block: Block, model: RowModel, costs: np.ndarray, amounts: np.ndarray, warm: bool) -> None:
    """Maximise each row's likelihood, in place. Unless `warm`, `amounts` start as rough shares.

    After a few EM steps, each Newton step is a non-negative least-squares problem over the types that are present or
    would gain.
    """
    n_types = len(model.profiles)
    profiles, vectors = row_buffers(model)
    counts, means, target_means, slopes, curvatures = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    gains, target, solution = np.empty(n_types), np.empty(n_types), np.empty(n_types)
    hessian, linear, work = np.empty((n_types, n_types)), np.empty(n_types), np.empty((n_types + 1, n_types))
    chosen, free = np.empty(n_types, np.uint32), np.empty(n_types, np.uint32)
    coverage = 0.0
    for k in range(n_types):
        for j in range(block.n_columns):
            coverage += model.profiles[k, j] / n_types

    for i in range(len(amounts)):
        x, values, size = amounts[i], block.data[block.starts[i] : block.ends[i]], 0.0
        for j in range(len(values)):
            size += values[j] / coverage
        for k in range(n_types):
            x[k] = target[k] = x[k] if warm else x[k] * size
        if size == 0:
            continue
        n = load_row(block, i, model, counts, profiles)
        n_em = 0 if warm or model.dense else _EM_STEPS
        for step in range(n_em + _MAX_NEWTON_STEPS):
            if step <= n_em:
                mix(profiles, x, means, n)
            differentiate(model, counts, means, slopes, curvatures, n)
            for k in range(n_types):
                gains[k] = dot(profiles, k, slopes, n) - costs[k]
            if step < n_em:
                for k in range(n_types):
                    x[k] *= 1 + gains[k] / costs[k]
                    target[k] = x[k] if x[k] > 0.05 * size else 0
                continue

            n_chosen = 0
            for k in range(n_types):
                if model.dense or target[k] > 0 or gains[k] > 0:
                    chosen[n_chosen], solution[n_chosen] = k, target[k]
                    n_chosen += 1
                target[k] = 0
            fill_hessian(profiles, curvatures, chosen, n_chosen, hessian, n)
            for a in range(n_chosen):
                k, damping = chosen[a], _RIDGE * hessian[a, a]
                if model.dense:
                    linear[a] = gains[k] + model.pseudocount / x[k]
                    for b in range(n_types):
                        linear[a] += hessian[a, b] * x[b]
                    # The primal-dual curvature of the log prior, which lands a vanishing type in one step.
                    damping += max(model.pseudocount / x[k], -gains[k]) / x[k]
                else:
                    linear[a] = 2 * gains[k] + costs[k]  # the gradient, plus the Hessian times all of x
                hessian[a, a] += damping
                linear[a] += damping * x[k]
            minimize(hessian, linear, solution[:n_chosen], work, free)
            for a in range(n_chosen):
                target[chosen[a]] = max(solution[a], 0.1 * x[a]) if model.dense else solution[a]

            mix(profiles, target, target_means, n)
            left, distance = _advance(counts, curvatures, means, target_means, n)
            for k in range(n_types):
                x[k] = target[k] + left * (x[k] - target[k])
            if left == 0 and distance < (_DENSE_TOLERANCE if model.dense else _SPARSE_TOLERANCE):
                break
