"""Fit each row's counts `y` by `m = amounts @ profiles`, with variance `m * (linear + quadratic * m)`."""

from typing import NamedTuple

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import in_place, inlined
from scadroit._model.nnls import minimize

_EM_STEPS = 4
_MAX_NEWTON_STEPS = 100
_LANES = 32  # rows are padded to a multiple of this, so that loops over genes have no scalar tail
_RIDGE = 1e-5  # of the Hessian's diagonal, well above float32's rounding
# The squared length, in standard errors, of a step that ends the fit. Sparse rows converge quadratically, and so need
# no fine tolerance.
_TOLERANCE, _FINE_TOLERANCE = 3e-2, 1e-6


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


def quadratic_of(model: RowModel) -> np.ndarray | None:
    """Give `None` for sparse rows, so that a kernel is compiled with only the branches that its rows take."""
    return model.quadratic if model.dense else None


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
def load_row(block: Block, row: int, model: RowModel, counts: np.ndarray, profiles: np.ndarray) -> int:
    """Give the number of entries to work on: all genes of a dense row, or else those with counts.

    For the latter, the counts are weighted and their genes' profiles are gathered.
    """
    start, n_values = np.uint64(block.starts[row]), np.uint64(block.ends[row] - block.starts[row])
    n = block.n_columns if model.dense else (np.int64(n_values) + _LANES - 1) // _LANES * _LANES
    for j in range(n):
        counts[j] = 0
    for p in range(n_values):
        value, gene = block.data[start + p], block.indices[start + p]
        counts[gene if model.dense else p] = value if model.dense else value / model.linear[gene]
    for k in range(0 if model.dense else len(profiles)):
        for p in range(n_values):
            profiles[k, p] = model.profiles[k, block.indices[start + p]]
    return n  # type: ignore[return-value]


def row_buffers(model: RowModel) -> tuple[np.ndarray, np.ndarray]:
    """Give room for `load_row`'s profiles, and for five vectors as long as a row."""
    n_rows, room = len(model.profiles) + 5, (model.profiles.shape[1] // _LANES + 1) * _LANES + 16
    memory = np.zeros(n_rows * room + 16, np.float32)
    skipped = (64 - memory.ctypes.data % 64) // 4  # rows that start on a cache line are a fifth faster
    table = memory[skipped : skipped + n_rows * room].reshape(n_rows, room)
    return model.profiles if model.dense else table[5:], table[:5]


@inlined
def fill_derivatives(
    linear: np.ndarray,
    quadratic: np.ndarray | None,
    counts: np.ndarray,
    means: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    n: int,
) -> None:
    """Set the likelihood's first and negated second derivatives in the means, less the constant of sparse rows."""
    for j in range(n):
        count, mean = counts[j], means[j]
        if quadratic is None:
            precision = np.float32(1) / mean
            slope = observed = count * precision
        else:
            ratio = linear[j] + quadratic[j] * mean
            precision = np.float32(1) / (mean * ratio)
            slope = (count - mean) * precision
            observed = np.float32(1) + slope * (ratio + quadratic[j] * mean)
            observed = observed if observed > 0.5 else np.float32(0.5)  # never far below the expected curvature
        slopes[j], curvatures[j] = slope, observed * precision


@inlined
def fill_hessian(
    profiles: np.ndarray, curvatures: np.ndarray, chosen: np.ndarray, n_chosen: int, hessian: np.ndarray, n: int
) -> None:
    """Set the Hessian among the `chosen` types, two rows at a time to halve the reading."""
    for a in range(0, n_chosen, 2):
        next_a = a + (a + 1 < n_chosen)
        first, second = chosen[a], chosen[next_a]
        for b in range(0, next_a + 1, 2):
            next_b = b + (b < next_a)
            third, fourth = chosen[b], chosen[next_b]
            sum_13 = sum_14 = sum_23 = sum_24 = np.float32(0)
            for j in range(n):
                left, right = profiles[first, j] * curvatures[j], profiles[second, j] * curvatures[j]
                upper, lower = profiles[third, j], profiles[fourth, j]
                sum_13 += left * upper
                sum_14 += left * lower
                sum_23 += right * upper
                sum_24 += right * lower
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
    distance, n_steep, left = np.float32(0), np.int32(0), np.float32(0)
    for j in range(n):
        mean, target = means[j], target_means[j]
        distance += curvatures[j] * (target - mean) * (target - mean)
        n_steep = np.int32(n_steep + ((counts[j] > 0) & (target < np.float32(0.1) * mean)))
    for j in range(n if n_steep else 0):
        mean, target = means[j], target_means[j]
        if counts[j] > 0 and target < np.float32(0.1) * mean:
            needed = np.float32(1) - np.float32(0.9) * mean / (mean - target)
            left = needed if needed > left else left
    for j in range(n):
        target = target_means[j]
        means[j] = target + left * (means[j] - target)
    return left, distance


def fit_rows(
    block: Block, model: RowModel, costs: np.ndarray, amounts: np.ndarray, warm: bool, *, rough: bool = False
) -> None:
    """Maximise each row's likelihood, in place. Unless `warm`, `amounts` start as rough shares.

    After a few EM steps, each Newton step is a non-negative least-squares problem over the types that are present or
    would gain.
    """
    n_types, coverage = len(model.profiles), model.profiles.sum(dtype=np.float64) / len(model.profiles)
    room = *row_buffers(model), np.empty((2 * n_types + 5, n_types)), np.empty((2, n_types), np.uint32)
    tolerance = _FINE_TOLERANCE if model.dense and not rough else _TOLERANCE
    _fit_rows(block, model, quadratic_of(model), costs, coverage, amounts, warm, tolerance, *room)


@in_place
def _fit_rows(
    block: Block,
    model: RowModel,
    quadratic: np.ndarray | None,
    costs: np.ndarray,
    coverage: float,
    amounts: np.ndarray,
    warm: bool,
    tolerance: float,
    profiles: np.ndarray,
    vectors: np.ndarray,
    per_type: np.ndarray,
    indices: np.ndarray,
) -> None:
    n_types, chosen, free = len(costs), indices[0], indices[1]
    counts, means, target_means, slopes, curvatures = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    gains, target, solution, linear = per_type[0], per_type[1], per_type[2], per_type[3]
    hessian, work = per_type[4:], per_type[4 + n_types :]
    n_em = 0 if warm or model.dense else _EM_STEPS
    for i in range(len(amounts)):
        x, size = amounts[i], 0.0
        for p in range(np.uint64(block.starts[i]), np.uint64(block.ends[i])):
            size += block.data[p] / coverage
        for k in range(0 if warm else n_types):
            x[k] *= size
        if size == 0:
            continue
        n = load_row(block, i, model, counts, profiles)
        for step in range(n_em + _MAX_NEWTON_STEPS):
            if step <= n_em:
                mix(profiles, x, means, n)
            fill_derivatives(model.linear, quadratic, counts, means, slopes, curvatures, n)
            n_chosen: int = np.int64(0)  # type: ignore[assignment]
            for k in range(n_types):
                gains[k] = gain = dot(profiles, k, slopes, n) - costs[k]
                if step < n_em:
                    x[k] = amount = x[k] * (1 + gain / costs[k])
                    target[k] = amount * (amount > 0.05 * size)
                else:
                    start, target[k] = target[k] if step else x[k], 0
                    chosen[n_chosen], solution[n_chosen] = k, start
                    n_chosen += model.dense | (start > 0) | (gain > 0)
            if step < n_em:
                continue

            fill_hessian(profiles, curvatures, chosen, n_chosen, hessian, n)
            for a in range(n_chosen):
                k, damping = chosen[a], _RIDGE * hessian[a, a]
                if quadratic is None:
                    slope = 2 * gains[k] + costs[k]  # the gradient, plus the Hessian times all of x
                else:
                    pull = model.pseudocount / x[k]
                    slope = gains[k] + pull
                    for b in range(n_types):
                        slope += hessian[a, b] * x[b]
                    # The primal-dual curvature of the log prior, which lands a vanishing type in one step.
                    damping += (pull if pull > -gains[k] else -gains[k]) / x[k]
                hessian[a, a] += damping
                linear[a] = slope + damping * x[k]
            minimize(hessian, linear, solution[:n_chosen], work, free)
            for a in range(n_chosen):
                least = 0.0 if quadratic is None else 0.1 * x[a]
                target[chosen[a]] = solution[a] if solution[a] > least else least

            mix(profiles, target, target_means, n)
            left, distance = _advance(counts, curvatures, means, target_means, n)
            for k in range(n_types):
                x[k] = target[k] + left * (x[k] - target[k])
            if left == 0 and distance < tolerance:
                break
