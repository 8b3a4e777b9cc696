import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, stats
from sources import uneven_donors

import scadroit as sa
from scadroit._methods import cscd
from scadroit._methods._hurdle import hurdle_pvalues
from scadroit._methods._shrinkage import ShrunkCovariance
from scadroit._methods._simplex import solve_simplex
from scadroit._storage.references import read_reference

each_method = pytest.mark.parametrize("method", ["bisque", "cscd"])


def uneven_cells(n_donors=4, means=None):
    cells = uneven_donors(toy.cells(means), n_donors)
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    return cells


def proportions(mixed, cells, method, **arguments):
    sa.tl.deconvolve(mixed, cells, method=method, **arguments)
    return mixed.obsm["proportions"].to_numpy()


def ledoit_wolf(observations):
    centred = observations - observations.mean(axis=0)
    sample = centred.T @ centred / len(centred)
    target = np.trace(sample) / len(sample) * np.eye(len(sample))
    distance = np.sum((sample - target) ** 2)
    error = min(sum(np.sum((np.outer(x, x) - sample) ** 2) for x in centred) / len(centred) ** 2, distance)
    return error / distance * target + (1 - error / distance) * sample


def root(matrix):
    values, vectors = linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > 1e-12 * values[-1], values, 0)) @ vectors.T


def on_simplex(design, target):
    """Lawson and Hanson's weighting method for the constraint."""
    weight = 1e5 * abs(design).max()
    return optimize.nnls(np.vstack([design, np.full(design.shape[1], weight)]), np.append(target, weight))[0]


def literal(cells, bulk, genes, method):
    """The paper's equations, with dense matrices of genes by genes."""
    counts = cells.to_df().astype(float)
    z = counts.div(counts.sum(axis=1), axis=0).groupby(cells.obs["cell_type"]).mean()[genes].to_numpy()
    x = bulk.to_df()[genes].to_numpy(float)
    z, x = (1e6 * values / values.sum(axis=1, keepdims=True) for values in (z, x))
    y = pd.crosstab(cells.obs["donor"], cells.obs["cell_type"], normalize="index").to_numpy() @ z
    if method == "bisque":
        transformation = np.diag(y.std(axis=0) / x.std(axis=0))
    else:
        transformation = root(ledoit_wolf(y)) @ linalg.inv(root(ledoit_wolf(x)))
    moved = y.mean(axis=0) + np.sqrt(len(y) / (len(y) + 1)) * (x - x.mean(axis=0)) @ transformation.T
    return np.array([on_simplex(z.T, row) for row in moved])


@each_method
@pytest.mark.parametrize(("n_donors", "n_samples", "n_genes"), [(2, 3, 100), (4, 12, 300), (8, 80, 50)])
def test_the_papers_equations_are_met(method, n_donors, n_samples, n_genes):
    cells, bulk = uneven_cells(n_donors), toy.mixtures(shares=n_samples, platform=0.5)
    genes = list(cells.var_names[:n_genes])
    np.testing.assert_allclose(
        proportions(bulk, cells, method, genes=genes), literal(cells, bulk, genes, method), atol=1e-6
    )


@toy.needs_shared
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_r_packages_are_matched_on_real_islets():
    cells, bulk = (
        ad.read_h5ad(toy.SHARED / f"data/{name}.h5ad") for name in ("baron_pancreas_human", "bulk_fadista_islets")
    )
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    outputs = toy.SHARED / "bench/r_outputs"
    r_bisque, r_cscd = (pd.read_csv(outputs / f"fadista.{name}.csv", index_col=0) for name in ("bisque", "cscd"))
    assert abs(proportions(bulk, cells, "bisque") - r_bisque.to_numpy()).max() < 0.01
    genes = (outputs / "fadista.cscd.genes").read_text().split()
    assert abs(proportions(bulk, cells, "cscd", genes=genes) - r_cscd.to_numpy()).mean() < 0.02


@each_method
def test_a_cohort_like_the_donors_is_recovered_across_platforms(method):
    cells = uneven_cells(8)
    shares = pd.crosstab(cells.obs["donor"], cells.obs["cell_type"], normalize="index")
    bulk = toy.mixtures(shares=shares.to_numpy(), platform=0.7)
    error_of_the_mean = abs(shares - shares.mean()).to_numpy().mean()
    assert abs(proportions(bulk, cells, method) - shares.to_numpy()).mean() < error_of_the_mean / 3


@given(st.integers(0, 10**6), st.integers(2, 8), st.sampled_from([0, 0.1, 100]))
def test_the_simplex_solver_is_exact(seed, n_types, noise):
    rng = np.random.default_rng(seed)
    design = rng.lognormal(size=(12, n_types))
    target = design @ rng.dirichlet(np.full(n_types, 0.2)) + rng.normal(0, noise, 12)
    found = solve_simplex(design.T @ design, (target @ design)[None], np.array([target @ target]))[0]
    np.testing.assert_allclose(found / found.sum(), on_simplex(design, target), atol=1e-6)


@given(st.integers(0, 10**6), st.integers(3, 20), st.integers(2, 20))
def test_the_shrunk_covariance_matches_the_dense_one(seed, n, n_variables):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=(n, n_variables))
    covariance = ShrunkCovariance.fit(values - values.mean(axis=0))
    np.testing.assert_allclose(covariance.power_times(1, np.eye(n_variables)), ledoit_wolf(values), atol=1e-9)


def test_the_hurdle_test_matches_one_on_the_cells():
    cells = uneven_cells()
    logs = np.log1p(1e4 * cells.to_df().div(cells.to_df().sum(axis=1), axis=0).astype(float))
    inside, genes = cells.obs["cell_type"] == "B", np.flatnonzero((logs > 0).mean().between(0.5, 0.9))[-10:]
    expected = []
    for _, values in logs.iloc[:, genes].items():
        detection = stats.chi2_contingency(pd.crosstab(inside, values > 0), correction=False, lambda_=0).statistic
        found = values[values > 0]
        residuals = found - found.groupby(inside).transform("mean")
        fits = [stats.norm.logpdf(x, x.mean(), x.std(ddof=0)).sum() for x in (residuals, found)]
        expected.append(stats.chi2.sf(detection + 2 * (fits[0] - fits[1]), 2))
    pvalues = hurdle_pvalues(read_reference(cells, "adroit"), np.full(10, 1), genes)
    np.testing.assert_allclose(pvalues, expected, rtol=1e-2)


@pytest.mark.parametrize("n_types", [2, 3])
def test_markers_belong_to_one_type(n_types):
    cells = toy.cells(toy.profiles("ABC"[:n_types]))
    sa.tl.adroit_reference(cells, "cell_type")
    reference, genes = read_reference(cells, "adroit"), np.arange(toy.N_GENES)
    marks = cscd.markers(reference, genes, 0.5)
    for k in range(n_types):
        assert marks[k, 20 * k : 20 * k + 20].sum() == marks[k].sum() >= 15
    assert 0 < cscd.markers(reference, genes, 0.95).sum() < marks.sum()


def test_types_that_share_their_markers_are_named():
    means = toy.profiles()
    means.loc["C"] = means.loc["B"]
    with pytest.warns(UserWarning, match="no marker gene of B, C"):
        proportions(toy.mixtures(means), uneven_cells(means=means), "cscd", options={"min_detection_difference": 0.3})
    with pytest.raises(sa.tl.NotApplicableError, match="finds 0 marker genes"):
        proportions(toy.mixtures(), uneven_cells(), "cscd", mask_var=np.arange(toy.N_GENES) > 100)


@each_method
@pytest.mark.filterwarnings("ignore:1 of 13 rows")
@pytest.mark.parametrize("form", ["cpm", "backed", "dask", "empty row"])
def test_units_and_storage_do_not_matter(method, form, tmp_path):
    cells, bulk = uneven_cells(), toy.mixtures()
    expected = proportions(bulk, cells, method)
    if form == "backed":
        bulk.write_h5ad(tmp_path / "bulk.h5ad")
        bulk = ad.read_h5ad(tmp_path / "bulk.h5ad", backed="r")
    elif form == "empty row":
        bulk = ad.AnnData(np.vstack([bulk.X, np.zeros(toy.N_GENES)]), var=bulk.var)
        expected = np.vstack([expected, np.full(3, np.nan)])
    else:
        bulk.X = da.from_array(bulk.X, (5, -1)) if form == "dask" else 1e6 * bulk.X / bulk.X.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(proportions(bulk, cells, method), expected, atol=1e-6)


@each_method
def test_too_little_data_is_not_applicable(method):
    bulk = toy.mixtures()
    for cells, mixed, message in [
        (uneven_cells(1), bulk, "two donors"),
        (uneven_cells(), bulk[: 1 if method == "bisque" else 2].copy(), "samples with counts"),
        (uneven_cells(), ad.AnnData(bulk.X[:1] * np.array([[1], [2], [3]]), var=bulk.var), "copies"),
    ]:
        with pytest.raises(sa.tl.NotApplicableError, match=message):
            proportions(mixed, cells, method)
        assert "proportions" not in mixed.obsm


@each_method
@pytest.mark.parametrize("n_donors", ["balanced", "barcodes", 2, 5, 30])
def test_donors_that_are_random_draws_are_refused(bulk, method, n_donors):
    cells = toy.cells()
    if n_donors != "balanced":
        rng = np.random.default_rng(0)
        cells.obs["donor"] = cells.obs_names if n_donors == "barcodes" else rng.integers(n_donors, size=cells.n_obs)
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    with pytest.raises(sa.tl.NotApplicableError, match=r"donors that differ in composition.*sample_key="):
        proportions(bulk, cells, method)


def test_cscd_states_its_limit(monkeypatch):
    monkeypatch.setattr(cscd, "MAX_VALUES", 100)
    with pytest.raises(sa.tl.NotApplicableError, match="limit of 100 values"):
        proportions(toy.mixtures(), uneven_cells(), "cscd")
