"""The geometry of many pies at once."""

from __future__ import annotations

import numpy as np
from matplotlib.path import Path
from scipy import sparse


def wedge_path(centers: np.ndarray, radius: float, starts: np.ndarray, shares: np.ndarray) -> Path:
    """Join one wedge of each pie into a single path. Shares run clockwise from 12 o'clock, with y pointing down."""
    n_arcs = np.ceil(4 * shares).astype(np.intp)  # a cubic Bézier curve follows up to a quarter circle
    lengths = 3 + 3 * n_arcs
    first = np.cumsum(lengths) - lengths
    middle = centers @ np.array([1, 1j])
    vertices, codes = np.repeat(middle, lengths), np.full(lengths.sum(), Path.CURVE4, Path.code_type)
    codes[first], codes[first + 1], codes[first + lengths - 1] = Path.MOVETO, Path.LINETO, Path.CLOSEPOLY

    spoke = radius * np.exp(2j * np.pi * (starts - 0.25))
    vertices[first + 1] += spoke
    step = 2 * np.pi * shares / n_arcs
    turn, handle = np.exp(1j * step), 4j / 3 * np.tan(step / 4)
    for arc in range(n_arcs.max(initial=0)):
        has = n_arcs > arc
        begin, at = spoke[has] * turn[has] ** arc, first[has] + 2 + 3 * arc
        vertices[at] += begin * (1 + handle[has])
        vertices[at + 1] += begin * turn[has] * (1 - handle[has])
        vertices[at + 2] += begin * turn[has]
    return Path(np.column_stack([vertices.real, vertices.imag]), codes)


def pool(centers: np.ndarray, spacing: float, angle: float, n_across: int) -> tuple[np.ndarray, sparse.csr_array]:
    """Group spots into squares of `n_across` spacings. Give their centres, and the matrix that averages over each."""
    turn, side = np.exp(1j * angle), n_across * spacing
    along = centers @ np.array([1, 1j]) / turn
    corner = complex(along.real.min(), along.imag.min()) - spacing * (0.5 + 0.5j)
    column, row = (np.floor(part / side).astype(np.int64) for part in ((along - corner).real, (along - corner).imag))
    width = column.max() + 1
    squares, square_of, counts = np.unique(row * width + column, return_inverse=True, return_counts=True)
    middle = (corner + side * (squares % width + 0.5 + 1j * (squares // width + 0.5))) * turn
    average = sparse.csr_array((1 / counts[square_of], (square_of, np.arange(len(centers)))))
    return np.column_stack([middle.real, middle.imag]), average
