"""Toy cells as several donors, studies and assays give them."""

import numpy as np
import pandas as pd
from scipy import sparse


def uneven_donors(cells, n_donors=3):
    """Deal the cells to donors that differ in composition, as Bisque and CSCD need."""
    rng, types = np.random.default_rng(3), cells.obs["cell_type"].cat.codes.to_numpy()
    chances = 1 + 4 * (types[:, None] % n_donors == np.arange(n_donors))
    donors = rng.multinomial(1, chances / chances.sum(axis=1, keepdims=True)).argmax(axis=1)
    cells.obs["donor"] = pd.Categorical([f"d{donor}" for donor in donors])
    return cells


def in_batch(cells, mask, depth=1, platform=0.0, unlisted=0.0, seed=4):
    """Give a copy in which some cells were sequenced again: deeper, with biased genes, or without a share of them."""
    rng, counts, cells = np.random.default_rng(seed), cells.X.toarray(), cells.copy()
    mask = np.asarray(mask)
    if depth != 1 or platform:
        counts[mask] = rng.poisson(counts[mask] * depth * rng.lognormal(0, platform, cells.n_vars))
    counts[mask] *= rng.random(cells.n_vars) >= unlisted
    cells.X, cells.obs["batch"] = sparse.csr_matrix(counts), np.where(mask, "other", "main")
    return cells
