"""Small data of known composition, and the ways to store them."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="needs the real data in ../shared")

N_GENES = 300
TYPES = ("A", "B", "C")


def profiles(types=TYPES, sizes=None, seed=0):
    """Mean counts, types by genes. Each type has 20 markers, and 2,000 counts a cell unless `sizes` scales that."""
    rng = np.random.default_rng(seed)
    means = rng.lognormal(0, 1, N_GENES) * rng.lognormal(0, 0.3, (len(types), N_GENES))
    for k in range(len(types)):
        means[:, 20 * k : 20 * k + 20] *= np.where(np.arange(len(types)) == k, 5, 0.01)[:, None]
    means *= 2000 / means.sum(axis=1, keepdims=True) * np.array(sizes or [1] * len(types))[:, None]
    return pd.DataFrame(means, list(types), [f"G{j}" for j in range(N_GENES)])


def cells(means=None, n_per_type=90, n_donors=3, seed=1):
    """Negative binomial cells, with `obs["cell_type"]` and `obs["donor"]`."""
    means = profiles() if means is None else means
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(len(means)), n_per_type)
    rates = means.to_numpy()[codes] * rng.gamma(5, 1 / 5, (len(codes), means.shape[1]))
    obs = pd.DataFrame(
        {
            "cell_type": pd.Categorical.from_codes(codes, means.index),
            "donor": pd.Categorical([f"d{i % n_donors}" for i in range(len(codes))]),
        },
        index=[f"cell{i}" for i in range(len(codes))],
    )
    return ad.AnnData(sparse.csr_matrix(rng.poisson(rates).astype(np.float32)), obs, pd.DataFrame(index=means.columns))


def mixtures(means=None, shares=12, n_cells=500, platform=0.0, seed=2):
    """Poisson mixtures. `shares` is a number of random rows, or the fractions of cells; `platform` biases genes."""
    means = profiles() if means is None else means
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.ones(len(means)), shares) if isinstance(shares, int) else np.array(shares, float)
    rates = n_cells * shares @ means.to_numpy() * rng.lognormal(0, platform, means.shape[1])
    obs = pd.DataFrame(index=[f"mix{i}" for i in range(len(shares))])
    mixed = ad.AnnData(rng.poisson(rates).astype(np.float32), obs, pd.DataFrame(index=means.columns))
    mixed.obsm["truth"] = pd.DataFrame(shares, obs.index, means.index)
    return mixed


def error(mixed, key="proportions"):
    """The largest distance of a proportion from the truth."""
    return np.abs(mixed.obsm[key].to_numpy() - mixed.obsm["truth"].to_numpy()).max()


def snapshot(adata):
    """Everything that a failed call must leave as it was."""
    values = adata.X.toarray() if sparse.issparse(adata.X) else np.asarray(adata.X)
    slots = [sorted(map(str, getattr(adata, slot).keys())) for slot in ("obs", "var", "obsm", "varm", "uns", "layers")]
    return values.tobytes(), list(adata.obs_names), list(adata.var_names), slots


def reopened(adata, folder, kind="h5ad"):
    path = Path(folder) / f"saved.{kind}"
    getattr(adata, f"write_{kind}")(path)
    return getattr(ad, f"read_{kind}")(path)
