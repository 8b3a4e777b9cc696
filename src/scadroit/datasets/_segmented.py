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

    Some segments also hold a neighbouring cell of another type, and each has some RNA from the cells around it.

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
    placed = AnnData(cells.X[:, panel][chosen], var=cells.var.iloc[panel], obsm={"spatial": positions})
    placed.obs_names = [f"cell{i + 1:04}" for i in range(len(types))]
    placed.obs["cell_type"] = labels[chosen]
    tissue = segment_badly(placed, rng, capture=0.2, joined=0.25, spill=0.08)
    tissue.uns["source"] = f"Simulated by placing cells. {cells.uns['source']}"
    return tissue


def segment_badly(cells: AnnData, rng: np.random.Generator, *, capture: float, joined: float, spill: float) -> AnnData:
    """Join a share of the cells to their nearest neighbour, and add `spill` of a cell's RNA from the nearest four.

    Of two joined cells, the one with more counts is the first.
    """
    positions, labels, n = cells.obsm["spatial"], pd.Categorical(cells.obs["cell_type"]), cells.n_obs

    def captured(rows: np.ndarray, shares: np.ndarray) -> sparse.csr_matrix:
        part = sparse.csr_matrix(cells.X)[rows]
        chances = np.repeat(np.minimum(capture * shares, 1), np.diff(part.indptr))
        part.data = rng.binomial(part.data.astype(int), chances).astype(np.float32)
        part.eliminate_zeros()
        return part

    around, totals = KDTree(positions).query(positions, 5)[1].T, np.ravel(cells.X.sum(axis=1))
    is_joined = (rng.random(n) < joined) & (labels[around[0]] != labels[around[1]])
    first, second = np.where(is_joined & (totals[around[1]] > totals[around[0]]), around[1::-1], around[:2])
    own = captured(first, np.ones(n))
    counts = (
        own + captured(second, is_joined) + sum(captured(rows, rng.exponential(spill / 4, n)) for rows in around[1:])
    )
    obs = pd.DataFrame({"cell_type": labels[first], "second_type": labels[second]}, cells.obs_names)
    obs["second_type"] = obs["second_type"].where(is_joined)
    segments = AnnData(counts, obs, cells.var, obsm={"spatial": positions}, layers={"own": own})
    return segments[own.getnnz(axis=1) > 0].copy()
