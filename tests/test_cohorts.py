"""Cohorts that are not all alike, and references that do not suit them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from sources import uneven_donors

import scadroit as sa
from scadroit._methods import METHODS


@pytest.fixture(scope="module")
def reference():
    return sa.tl.adroit_reference(uneven_donors(toy.cells()), "cell_type", sample_key="donor", copy=True)


def another_tissue(n_rows=1, seed=7):
    means = toy.profiles(seed=seed).iloc[:, ::-1].set_axis(toy.profiles().columns, axis=1)
    means.iloc[:, :60] /= 300
    return toy.mixtures(means * np.random.default_rng(seed).lognormal(0, 1, toy.N_GENES), n_rows)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=3)
@given(st.integers(1, 1000), st.integers(1, 2), st.booleans())
def test_foreign_rows_are_marked_and_change_no_other_row(reference, method, seed, n_foreign, spots):
    own = toy.mixtures(shares=150 if spots else 12, n_cells=1 if spots else 500, platform=0.3, seed=seed)
    both = ad.concat([own, another_tissue(n_foreign, seed)], index_unique="-")
    sa.tl.deconvolve(own, reference, method=method)
    with pytest.warns(UserWarning, match="did not shape the fit"):
        sa.tl.deconvolve(both, reference, method=method)
    assert list(both.obs["proportions_outlier"]) == [False] * own.n_obs + [True] * n_foreign
    assert both.obs["proportions_unexplained"].iloc[-1] > 0.3
    np.testing.assert_allclose(both.obsm["proportions"][: own.n_obs], own.obsm["proportions"], atol=2e-3)


def test_a_pure_sample_among_mixed_ones_belongs(reference):
    mixed = toy.mixtures(shares=[[0.4, 0.5, 0.1]] * 11 + [[0, 0, 1]], platform=0.5)
    sa.tl.deconvolve(mixed, reference)
    assert not mixed.obs["proportions_outlier"].any()


def two_slides(first, second, naming):
    rng = np.random.default_rng(0)
    slides = {
        name: toy.mixtures(shares=rng.dirichlet(shares, 200), n_cells=2, platform=0.7, seed=seed)
        for seed, (name, shares) in enumerate({"A1": first, "B1": second}.items())
    }
    both = ad.concat(slides, label="slide", index_unique="-")
    both.obsm["spatial"] = rng.random((400, 2))
    both.uns.update(naming)
    return both


@pytest.mark.parametrize("second", [[1, 1, 1], [3, 0.7, 0.7]])
@pytest.mark.parametrize(
    "naming",
    [{"spatial": {"A1": {}, "B1": {}}}, {"spatialdata_attrs": {"region_key": "slide", "region": ["A1", "B1"]}}],
)
def test_slides_lose_their_own_effects_and_keep_their_compositions(reference, second, naming):
    both = two_slides([1, 1, 1], second, naming)
    sa.tl.deconvolve(both, reference)
    found, truth = (both.obsm[key].groupby(both.obs["slide"]).mean().diff().iloc[1] for key in ("proportions", "truth"))
    np.testing.assert_allclose(found, truth, atol=0.07)
    assert both.uns["proportions"]["params"]["library_key"] == "slide"
    sa.tl.deconvolve(both, reference, library_key=False)
    assert list(both.uns["proportions"]["model"]["libraries"]) == ["all"]


@pytest.mark.parametrize("method", METHODS)
def test_another_tissue_is_refused_unless_the_check_is_waived(reference, method):
    mixed = another_tissue(12)
    before = toy.snapshot(mixed)
    with pytest.raises(ValueError, match=r"does not suit these mixtures.*check=False"):
        sa.tl.deconvolve(mixed, reference, method=method)
    assert toy.snapshot(mixed) == before
    sa.tl.deconvolve(mixed, reference, method=method, check=False)
    np.testing.assert_allclose(mixed.obsm["proportions"].sum(axis=1), 1)


def test_names_one_row_off_are_refused():
    cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    bulk.var_names = np.roll(bulk.var_names, 1)
    with pytest.raises(ValueError, match="stands beside its own values"):
        sa.tl.deconvolve(bulk, sa.tl.adroit_reference(cells, "cell_type", copy=True))


def test_support_is_the_markers_median_of_observed_over_expected(reference, bulk):
    sa.tl.deconvolve(bulk, reference)
    bulk.X[:, 20:40] /= 5  # B's markers, after the fit
    table, markers = sa.get.support(bulk), sa.get.support(bulk, per_gene=True)
    np.testing.assert_allclose(table["support"], [1, 0.2, 1], rtol=0.1)
    pd.testing.assert_series_equal(table["share"], bulk.obsm["proportions"].mean(), check_names=False)
    own = markers[markers["cell_type"] == "B"].set_index("gene")
    assert set(own.index) <= set(bulk.var_names[20:40])
    np.testing.assert_allclose(own["observed"], 1e6 * bulk.to_df().sum()[own.index] / bulk.X.sum(), rtol=1e-3)

    panel = sa.pl.support(bulk, "B", show=False)
    np.testing.assert_allclose(panel.collections[0].get_offsets(), own[["expected", "observed"]] + 0.5)
    assert any(text.get_text().startswith("Lowest") for text in panel.texts)


def test_a_type_whose_markers_are_not_measured_has_no_support(reference, bulk):
    bulk = bulk[:, np.r_[0:40, 60:300]].copy()
    means = toy.profiles()
    means.iloc[2, 60:] = means.iloc[:2, 60:].mean()
    with pytest.warns(UserWarning, match="No marker gene of 'C'"):
        sa.tl.deconvolve(bulk, sa.tl.adroit_reference(toy.cells(means), "cell_type", copy=True))
    assert sa.get.support(bulk)["support"].isna().tolist() == [False, False, True]
