from importlib import resources

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scadroit._inputs.cells import label_cells
from scadroit._inputs.containers import resolve
from scadroit._inputs.values import Expression
from scadroit.datasets import _tissue
from scadroit.sim._cell_pool import CellPool

_REFERENCE_DONORS = ["human1", "human2"]
_ISLET_SAMPLE = {"beta": 0.45, "alpha": 0.22, "delta": 0.07, "gamma": 0.04, "acinar": 0.08, "ductal": 0.07}


def _read(*, reference: bool) -> AnnData:
    with resources.as_file(resources.files("scadroit.datasets") / "baron_pancreas.h5ad") as path:
        cells = ad.read_h5ad(path)
    cells.X = sparse.csr_matrix(cells.X, dtype=np.float32)
    return cells[cells.obs["donor"].isin(_REFERENCE_DONORS) == reference].copy()


def _pool(cells: AnnData, numbers: np.ndarray, names: pd.Index, capture: float, rng: np.random.Generator) -> AnnData:
    """Sum `numbers[row, type]` random cells into each row, and keep a share of the molecules."""
    labelled = label_cells(resolve(cells, None), "cell_type", None, None)
    pool = CellPool.open(Expression(cells, None, use_raw=False, call=""), labelled, n_threads=1)
    mixtures = pool.draw(numbers, names, rng, row_donors=np.zeros(len(names), np.intp), capture=capture)
    mixtures.uns["source"] = f"Simulated by pooling cells. {cells.uns['source']}"
    return mixtures


def pancreas_cells() -> AnnData:
    """Give human pancreas cells of two donors, to use as a reference.

    They are a subset of the cells and genes of Baron et al. 2016 (Cell Systems 3:346, GEO GSE84133), with the
    authors' labels.

    Returns
    -------
    Raw counts, with `obs["cell_type"]` and `obs["donor"]`.

    Examples
    --------
    >>> import scadroit as sa
    >>> sa.datasets.pancreas_cells().n_vars
    3000
    """
    return _read(reference=True)


def pancreas_bulk() -> AnnData:
    """Give 24 simulated bulk samples of islets, pooled from two other donors than the reference cells.

    Returns
    -------
    Counts, with the fractions of cells in `obsm["truth"]`. The covariates `hba1c`, `age` and `condition` in `obs` are
    simulated too, so that the share of beta cells falls as HbA1c rises.

    Examples
    --------
    >>> import scadroit as sa
    >>> sa.datasets.pancreas_bulk().obsm["truth"].shape
    (24, 10)
    """
    rng, cells, n_samples = np.random.default_rng(0), _read(reference=False), 24
    types = cells.obs["cell_type"].cat.categories
    hba1c = rng.uniform(4.8, 8.5, n_samples).round(1)
    shares = np.array([_ISLET_SAMPLE.get(name, 0.02) for name in types]) * rng.lognormal(
        0, 0.35, (n_samples, len(types))
    )
    shares[:, types.get_loc("beta")] *= np.exp(-0.35 * (hba1c - 6))
    numbers = rng.multinomial(500, shares / shares.sum(axis=1, keepdims=True))
    bulk = _pool(cells, numbers, pd.Index([f"sample{i + 1:02}" for i in range(n_samples)]), 0.5, rng)
    bulk.obs["hba1c"], bulk.obs["age"] = hba1c, rng.integers(35, 75, n_samples)
    bulk.obs["condition"] = pd.Categorical(np.where(hba1c >= 6.5, "diabetic", "control"))
    return bulk


def pancreas_slide() -> AnnData:
    """Give a simulated Visium-like slide with islets and ducts, pooled from the donors of the bulk samples.

    Returns
    -------
    Counts, with the fractions of cells in `obsm["truth"]`, `obs["n_cells"]`, `obs["region"]`, `obsm["spatial"]`, and
    a drawn image with its scale factors in `uns["spatial"]`.

    Examples
    --------
    >>> import scadroit as sa
    >>> list(sa.datasets.pancreas_slide().uns["spatial"])
    ['simulated_pancreas']
    """
    rng, cells = np.random.default_rng(1), _read(reference=False)
    positions = _tissue.spot_positions()
    weights = _tissue.region_weights(positions)
    shares = weights @ _tissue.REGIONS.reindex(columns=cells.obs["cell_type"].cat.categories).fillna(0).to_numpy()
    numbers = rng.multinomial(rng.integers(8, 20, len(positions)), shares)
    slide = _pool(cells, numbers, pd.Index([f"spot{i + 1:04}" for i in range(len(positions))]), 0.1, rng)
    slide.obs["in_tissue"], slide.obs["n_cells"] = 1, numbers.sum(axis=1)
    slide.obs["region"] = pd.Categorical(_tissue.REGIONS.index[weights.argmax(axis=1)])
    slide.obsm["spatial"] = positions
    slide.uns["spatial"] = {"simulated_pancreas": _tissue.library()}
    return slide
