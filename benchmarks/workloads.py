"""Large inputs for timing, drawn around real pancreas profiles. They say nothing about accuracy.

`WORKLOADS[name]()` returns `(reference, mixtures)`, laid out as in `cases.py`.
"""

import anndata as ad
import numpy as np
import pandas as pd
from cases import read
from scipy import sparse


def profiles(n_types, seed=0):
    """Gene names and one profile per type: ten real ones, then close relatives of those."""
    rng = np.random.RandomState(seed)
    cells = read("baron_pancreas_human")
    largest = cells.obs["cell_type"].value_counts().index[:10]
    real = np.vstack([np.asarray(cells.X[(cells.obs["cell_type"] == t).to_numpy()].mean(0)) for t in largest])
    means = real[np.arange(n_types) % len(real)] + 0.02 * real.mean(0)
    means = means * np.exp(rng.normal(size=means.shape) * (rng.rand(*means.shape) < 0.1))
    return cells.var_names, means / means.sum(1, keepdims=True)


def molecules(shares, depth, means, rng):
    """Counts of about `depth` molecules a row, from the types in the given shares."""
    blocks, step = [], max(1, 20_000_000 // depth)
    for start in range(0, len(shares), step):
        block = shares[start : start + step]
        counts = rng.poisson(block * depth * rng.gamma(8, 1 / 8, (len(block), 1)))
        rows = np.concatenate([np.repeat(np.arange(len(block), dtype="int32"), n) for n in counts.T])
        genes = np.concatenate(
            [rng.choice(len(p), n, p=p).astype("int32") for p, n in zip(means, counts.sum(0), strict=True)]
        )
        blocks.append(sparse.csr_matrix((np.ones(len(rows), "float32"), (rows, genes)), (len(block), means.shape[1])))
    return sparse.vstack(blocks, format="csr")


def reference(n_cells, n_types, seed=1):
    rng = np.random.RandomState(seed)
    genes, means = profiles(n_types)
    codes = np.arange(n_cells) % n_types
    cells = ad.AnnData(
        molecules(np.eye(n_types, dtype="float32")[codes], 3000, means, rng), var=pd.DataFrame(index=genes)
    )
    cells.obs["cell_type"] = pd.Categorical([f"type{k:02}" for k in codes])
    cells.obs["donor"] = pd.Categorical([f"donor{d}" for d in rng.randint(0, 6, n_cells)])
    return cells


def mixtures(n, n_types, depth, types_per_row, *, spatial=True, seed=2):
    rng = np.random.RandomState(seed)
    genes, means = profiles(n_types)
    means = means * np.exp(0.5 * rng.normal(size=len(genes)))  # another platform
    means /= means.sum(1, keepdims=True)
    shares = np.zeros((n, n_types), "float32")
    for weight in rng.dirichlet(np.ones(types_per_row), n).T:
        shares[np.arange(n), rng.randint(0, n_types, n)] += weight
    mix = ad.AnnData(molecules(shares, depth, means, rng), var=pd.DataFrame(index=genes))
    mix.obsm["truth"] = pd.DataFrame(shares, mix.obs_names, [f"type{k:02}" for k in range(n_types)])
    mix.uns["groups"] = {}
    if spatial:
        mix.obsm["spatial"] = np.column_stack(np.divmod(np.arange(n), int(n**0.5))).astype(float)
    return mix


WORKLOADS = {
    "visium": lambda: (reference(15_000, 46), mixtures(2_700, 46, 15_000, 4)),  # the size in the AdRoit paper
    "hd_100k": lambda: (reference(15_000, 20), mixtures(100_000, 20, 300, 2)),
    "hd_1m": lambda: (reference(15_000, 20), mixtures(1_000_000, 20, 300, 2)),
    "cohort": lambda: (reference(15_000, 20), mixtures(500, 20, 300_000, 20, spatial=False)),
}
