"""Exact non-negative least squares on a Gram matrix: Lawson and Hanson's active sets, with a Cholesky factor."""

import numpy as np

from scadroit._blocks.jit import kernel


@kernel
def _extend(gram: np.ndarray, factor: np.ndarray, free: np.ndarray, n: int) -> bool:
    """Add variable `free[n]` to the factor of those before it, unless they already span it."""
    new = free[n]
    remainder = gram[new, new]
    for a in range(n):
        value = gram[new, free[a]]
        for b in range(a):
            value -= factor[n, b] * factor[a, b]
        factor[n, a] = value * factor[a, a]
        remainder -= factor[n, a] * factor[n, a]
    if not remainder > 1e-13 * gram[new, new]:
        return False
    factor[n, n] = 1 / np.sqrt(remainder)  # the diagonal is kept inverted
    return True


@kernel
def minimize(gram: np.ndarray, linear: np.ndarray, x: np.ndarray, work: np.ndarray, free: np.ndarray) -> None:
    """Minimise `x @ gram @ x / 2 - linear @ x` over `x >= 0`, in place and starting from `x`.

    The size is that of `x`. `work` has at least one more row, and `free` holds as many integers.
    """
    size = len(x)
    factor, target = work, work[size]
    n_free = n_factored = 0
    for k in range(size):
        if x[k] > 0:
            free[n_free] = k
            n_free += 1
    for _ in range(10 * size + 10):
        n_listed, n_free = n_free, n_factored
        for a in range(n_factored, n_listed):
            free[n_free] = free[a]
            if x[free[a]] > 0 and _extend(gram, factor, free, n_free):
                n_free += 1
            else:
                x[free[a]] = 0
        n_factored = n_free

        for a in range(n_free):
            value = linear[free[a]]
            for b in range(a):
                value -= factor[a, b] * target[b]
            target[a] = value * factor[a, a]
        for a in range(n_free - 1, -1, -1):
            target[a] *= factor[a, a]
            for b in range(a):
                target[b] -= factor[a, b] * target[a]

        step, blocking = 1.0, -1
        for a in range(n_free):
            if target[a] <= 0 and x[free[a]] <= step * (x[free[a]] - target[a]):
                step, blocking = x[free[a]] / max(x[free[a]] - target[a], 1e-300), a
        for a in range(n_free):
            x[free[a]] += step * (target[a] - x[free[a]])
            if a == blocking or x[free[a]] <= 0:
                x[free[a]], n_factored = 0, min(n_factored, a)
        if blocking >= 0:
            if step == 0:  # the newest variable cannot move, so its gradient was rounding error
                return
            continue

        best, best_gain = -1, 0.0
        for k in range(size):
            if x[k] == 0:
                descent = linear[k]
                for a in range(n_free):
                    descent -= gram[k, free[a]] * target[a]
                if descent > 1e-11 * abs(linear[k]) and descent * descent > best_gain * gram[k, k]:
                    best, best_gain = k, descent * descent / gram[k, k]
        if best < 0:
            return
        free[n_free] = best
        if not _extend(gram, factor, free, n_free):
            return
        n_free = n_factored = n_free + 1


@kernel
def solve_nonnegative(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Solve one problem for each row of `linear`, all with the same Gram matrix."""
    n_rows, size = linear.shape
    solutions, work, free = np.zeros((n_rows, size)), np.empty((size + 1, size)), np.empty(size, np.uint32)
    for i in range(n_rows):
        minimize(gram, linear[i], solutions[i], work, free)
    return solutions
