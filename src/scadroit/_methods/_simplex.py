"""Exact least squares over non-negative coefficients that sum to 1."""

import numpy as np

from scadroit._blocks.jit import kernel
from scadroit._model.nnls import minimize


@kernel
def solve_simplex(gram: np.ndarray, linear: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Minimise `|Z @ p - x|**2` for each row `x`, given `Z.T @ Z`, `x @ Z` and `x @ x`.

    On the simplex the residual is `(Z - x[:, None]) @ p`, which is homogeneous in `p`. So any penalty on
    `(sum(u) - 1)**2` gives a non-negative solution `u` in the direction of `p`.
    """
    n_rows, size = linear.shape
    solutions, work, free = np.zeros((n_rows, size)), np.empty((size + 1, size)), np.empty(size, np.uint32)
    shifted, pull = np.empty((size, size)), np.empty(size)
    for i in range(n_rows):
        penalty = 1e-100  # the mean diagonal, so that neither term drowns the other
        for a in range(size):
            penalty += max(gram[a, a] - 2 * linear[i, a] + squares[i], 0.0) / size
        for a in range(size):
            pull[a] = penalty
            for b in range(size):
                shifted[a, b] = gram[a, b] - linear[i, a] - linear[i, b] + squares[i] + penalty
        minimize(shifted, pull, solutions[i], work, free)
    return solutions
