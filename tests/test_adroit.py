import anndata as ad
import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import scadroit as sa
from scadroit._model.nnls import minimize, solve_nonnegative


@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(1, 40), st.booleans())
def test_solver_reaches_scipys_minimum_from_any_start(seed, n_types, n_genes, twins):
    rng = np.random.default_rng(seed)
    design, y = rng.lognormal(size=(n_genes, n_types)), rng.lognormal(size=n_genes)
    if twins:
        design[:, -1] = design[:, 0]
    gram, linear = design.T @ design, design.T @ y
    warm = rng.random(n_types) * (rng.random(n_types) < 0.6)
    minimize(gram, linear, warm, np.empty((n_types + 1, n_types)), np.empty(n_types, np.uint32))
    for x in (solve_nonnegative(gram, linear[None])[0], warm):
        assert x.min() >= 0
        assert np.linalg.norm(design @ x - y) == pytest.approx(optimize.nnls(design, y)[1], abs=1e-6)


@pytest.mark.parametrize("variability", ["mixtures", "donors"])
@pytest.mark.parametrize("ridge", [0, 0.05])
def test_adroit_minimises_the_papers_loss(variability, ridge):
    means = toy.profiles(list("ABCDE"), sizes=[1, 2, 0.5, 1, 3])
    cells, bulk = toy.cells(means), toy.mixtures(means, 6, platform=0.5)
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    sa.tl.deconvolve(bulk, cells, method="adroit", options={"variability": variability, "ridge": ridge})

    genes = cells.var["adroit_selected"].to_numpy()
    mu, weights = cells.varm["adroit_mean"].to_numpy(float)[genes], cells.varm["adroit_weights"][genes]
    depths = bulk.X.sum(axis=1, keepdims=True, dtype=float)
    y = (bulk.X / depths * depths.mean())[:, genes]
    stability = np.minimum(y.mean(0) / y.var(0), 1) if variability == "mixtures" else weights["stability"].to_numpy()
    w = weights["specificity"].to_numpy() * stability
    coarse = optimize.nnls(mu * np.sqrt(w)[:, None], y.mean(0) * np.sqrt(w))[0]
    design = np.log2(y.mean(0) / (mu @ coarse) + 1)[:, None] * mu
    penalty = ridge * np.median(w @ design**2)

    def loss(beta, row):
        residual = row - design @ beta
        return w @ residual**2 + penalty * beta @ beta, -2 * design.T @ (w * residual) + 2 * penalty * beta

    for row, found in zip(y, bulk.obsm["proportions"].to_numpy(), strict=True):
        fit = optimize.minimize(loss, np.ones(5), (row,), "L-BFGS-B", jac=True, bounds=[(0, None)] * 5, tol=1e-15)
        np.testing.assert_allclose(found, fit.x / fit.x.sum(), atol=1e-5)


def test_nnls_is_scipys(cells, bulk):
    sa.tl.deconvolve(bulk, cells, method="nnls")
    genes = cells.var["adroit_selected"].to_numpy()
    expected = np.array([optimize.nnls(cells.varm["adroit_mean"][genes], row[genes])[0] for row in bulk.X])
    np.testing.assert_allclose(bulk.obsm["proportions"], expected / expected.sum(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "spatial", "sample_key", "expected"),
    [
        (6, False, "donor", "mixtures"),
        (6, True, "donor", "donors"),
        (1, False, "donor", "donors"),
        (1, False, None, "bootstrap"),
    ],
)
def test_the_source_of_variability_suits_the_data(n_rows, spatial, sample_key, expected):
    cells, mixed = toy.cells(), toy.mixtures(shares=n_rows)
    if spatial:
        mixed.obsm["spatial"] = np.zeros((n_rows, 2))
    sa.tl.adroit_reference(cells, "cell_type", sample_key=sample_key)
    sa.tl.deconvolve(mixed, cells, method="adroit")
    assert mixed.uns["proportions"]["params"]["variability"] == expected
    assert toy.error(mixed) < 0.06


@toy.needs_shared
@pytest.mark.filterwarnings("ignore:Types with fewer")
def test_beta_cells_fall_with_hba1c_in_real_islets():
    cells, bulk = (
        ad.read_h5ad(toy.SHARED / f"data/{name}.h5ad") for name in ("baron_pancreas_human", "bulk_fadista_islets")
    )
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    sa.tl.deconvolve(bulk, cells, method="adroit")
    assert stats.spearmanr(bulk.obsm["proportions"]["beta"], bulk.obs["hba1c"], alternative="less").pvalue < 0.05
