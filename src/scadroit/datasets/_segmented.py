import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.spatial import KDTree

from scadroit.datasets import _tissue
from scadroit.datasets._pancreas import _read

_WINDOW, _SPACING = (slice(450, 2350), slice(350, 1750)), 22  # an islet and the ducts, in pixels
_MARKERS_PER_TYPE = 30


def pancreas_segmented() -> AnnData:
    """Give a simulated section of segmented cells with a targeted panel, from the donors of the bulk samples.

    One segment in ten also holds a neighbouring cell, and each has some RNA from the cells around it.

    Returns
    -------
    Counts and `obsm["spatial"]`. The truth is in `obs["cell_type"]`, in `obs["second_type"]` for segments with two
    types, and in `layers["own"]`, which has the first cell's counts alone.

    Examples
    --------
    >>> import scadroit as sa
    >>> sa.datasets.pancreas_segmented().shape
    (5568, 300)
    """
    rng, cells = np.random.default_rng(2), _read(reference=False)
    grid = np.mgrid[[slice(side.start, side.stop, _SPACING) for side in _WINDOW]].reshape(2, -1).T
    positions = grid + rng.uniform(-0.35, 0.35, grid.shape) * _SPACING
    labels = cells.obs["cell_type"].array
    shares = _tissue.region_weights(positions) @ _tissue.REGIONS.reindex(columns=labels.categories).fillna(0).to_numpy()
    types = rng.multinomial(1, shares).argmax(axis=1)
    sizes, order = np.bincount(labels.codes), np.argsort(labels.codes, kind="stable")
    chosen = order[(sizes.cumsum() - sizes)[types] + rng.integers(sizes[types])]

    means = pd.get_dummies(labels).T.to_numpy(float) / sizes[:, None] @ cells.X
    ranks = np.argsort(np.argsort(-means / (means.mean(axis=0) + 0.2), axis=1), axis=1).min(axis=0)
    panel = np.sort(np.argsort(ranks, kind="stable")[: _MARKERS_PER_TYPE * len(sizes)])
    whole = cells.X[:, panel][chosen]

    def captured(rows: np.ndarray, chances: np.ndarray) -> sparse.csr_matrix:
        part = whole[rows]
        part.data = rng.binomial(part.data.astype(int), 0.2 * np.repeat(chances, np.diff(part.indptr))).astype("f4")
        part.eliminate_zeros()
        return part

    itself, *around = KDTree(positions).query(positions, 5)[1].T
    own, joined = captured(itself, np.ones(len(types))), rng.random(len(types)) < 0.1
    counts = own + captured(around[0], joined) + sum(captured(rows, rng.beta(1, 50, len(types))) for rows in around)
    second = np.where(joined & (types[around[0]] != types), types[around[0]], -1)
    obs = pd.DataFrame(
        {
            name: pd.Categorical.from_codes(codes, labels.categories)
            for name, codes in [("cell_type", types), ("second_type", second)]
        },
        [f"cell{i + 1:04}" for i in range(len(types))],
    )
    tissue = AnnData(counts, obs, cells.var.iloc[panel], obsm={"spatial": positions}, layers={"own": own})
    tissue.uns["source"] = f"Simulated by placing cells. {cells.uns['source']}"
    return tissue[counts.getnnz(axis=1) > 0].copy()
