"""Exact non-negative least squares on a Gram matrix: Lawson and Hanson's active sets, with a Cholesky factor."""

import math

import numpy as np

from scadroit._blocks.jit import in_place, kernel


@in_place
def minimize(gram: np.ndarray, linear: np.ndarray, x: np.ndarray, work: np.ndarray, free: np.ndarray) -> None:
    """Minimise `x @ gram @ x / 2 - linear @ x` over `x >= 0`, in place and starting from `x`.

    The size is that of `x`. `work` has at least one more row, and `free` holds as many integers.
    """
    size = len(x)
    factor, target = work, work[size]
    n_free, n_factored, newest, feasible = 0, 0, -1, False
    for k in range(size):
        if x[k] > 0:
            free[n_free] = k
            n_free += 1
    for _ in range(10 * size + 10):
        # Extend the factor by each listed variable, unless it is at zero or those before it already span it.
        for place in range(n_factored, n_free):
            n, new = n_factored, free[place]
            if x[new] == 0 and new != newest:
                continue
            remainder = gram[new, new]
            for a in range(n):
                value = gram[new, free[a]]
                for b in range(a):
                    value -= factor[n, b] * factor[a, b]
                factor[n, a] = value * factor[a, a]
                remainder -= factor[n, a] * factor[n, a]
            if remainder > 1e-13 * gram[new, new]:
                free[n], factor[n, n] = new, 1 / math.sqrt(remainder)  # the diagonal is kept inverted
                n_factored += 1
            elif new == newest:
                return
            else:
                x[new] = 0
        n_free, newest = n_factored, -1

        for a in range(n_free):
            value = linear[free[a]]
            for b in range(a):
                value -= factor[a, b] * target[b]
            target[a] = value * factor[a, a]
        for a in range(n_free - 1, -1, -1):
            target[a] *= factor[a, a]
            for b in range(a):
                target[b] -= factor[a, b] * target[a]

        # Until a first target is feasible, all variables below zero leave at once, which saves a factoring for each.
        step, blocking = 1.0, -1
        for a in range(n_free):
            now, wanted = x[free[a]], target[a]
            if wanted <= 0 and now <= step * (now - wanted):
                step, blocking = now / (now - wanted + 1e-300) if feasible else 1.0, a
        for a in range(n_free - 1, -1, -1):
            value = x[free[a]]
            value += step * (target[a] - value)
            if a == blocking or value <= 0:
                value, n_factored = 0.0, a
            x[free[a]] = value
        if blocking >= 0:
            if step == 0:  # the newest variable cannot move, so its gradient was rounding error
                return
            continue

        best_gain, feasible = 0.0, True
        for k in range(size):
            if x[k] == 0:
                descent = linear[k]
                for a in range(n_free):
                    descent -= gram[k, free[a]] * target[a]
                if descent > 1e-11 * abs(linear[k]) and descent * descent > best_gain * gram[k, k]:
                    newest, best_gain = k, descent * descent / gram[k, k]
        if newest < 0:
            return
        free[n_free] = newest
        n_free += 1


def solve_one_nonnegative(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Solve a single problem."""
    x, size = np.ones(len(linear)), len(linear)
    minimize(gram, linear, x, np.empty((size + 1, size)), np.empty(size, np.uint32))
    return x


@kernel
def solve_nonnegative(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Solve one problem for each row of `linear`, all with the same Gram matrix."""
    n_rows, size = linear.shape
    solutions, work, free = np.zeros((n_rows, size)), np.empty((size + 1, size)), np.empty(size, np.uint32)
    for i in range(n_rows):
        minimize(gram, linear[i], solutions[i], work, free)
    return solutions
