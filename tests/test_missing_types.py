"""The fit and the unexplained share, with and without a type that the reference lacks."""

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from sources import uneven_donors

import scadroit as sa
from scadroit._methods import METHODS

MEANS = toy.profiles("ABCD")
SPOTS = {"shares": 400, "n_cells": 0.5}
pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore:These genes at this depth"),
]


def reference_of(means):
    cells = uneven_donors(toy.cells(means))
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    return cells


@pytest.fixture(scope="module")
def without_d():
    return reference_of(MEANS.drop("D"))


def with_d(shares, seed=0, **options):
    """Random amounts of the known types, and these shares of the missing one."""
    known = np.random.default_rng(seed).dirichlet(np.ones(3), len(shares))
    return toy.mixtures(MEANS, np.column_stack([known * (1 - np.c_[shares]), shares]), seed=seed, **options)


def judge(mixed, reference, **options):
    obs = sa.tl.deconvolve(mixed, reference, copy=True, **options).obs
    return obs["proportions_fit"].to_numpy(), obs["proportions_unexplained"].to_numpy()


def test_a_held_out_type_worsens_the_fit(without_d):
    fit, unexplained = judge(with_d([0] * 6 + [0.4] * 6), without_d)
    assert fit[6:].max() < fit[:6].min() - 0.05
    np.testing.assert_allclose(unexplained, [0] * 6 + [0.4] * 6, rtol=0.25, atol=0.005)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_tracks_the_missing_share(without_d, method):
    shares = np.linspace(0, 0.5, 12)
    fit, unexplained = judge(with_d(shares), without_d, method=method)
    np.testing.assert_allclose(unexplained, shares, atol=0.08)
    assert np.corrcoef(fit, shares)[0, 1] < -0.8


@pytest.mark.parametrize("options", [{"platform": 0.5}, SPOTS, SPOTS | {"platform": 0.5}])
def test_spots_and_other_platforms(without_d, options):
    mixed = toy.mixtures(MEANS, **options)
    truth, unexplained = mixed.obsm["truth"]["D"], judge(mixed, without_d)[1]
    assert np.corrcoef(truth, unexplained)[0, 1] > 0.97
    assert np.polyfit(truth, unexplained, 1)[0] == pytest.approx(1, abs=0.25)


def test_markers_that_hold_little_rna_still_give_the_whole_share():
    means = MEANS.copy()
    means.iloc[:, 60:80] /= 15
    means = means.div(means.sum(axis=1), axis=0) * 2000
    assert means.loc["D"].iloc[60:80].sum() < 0.05 * 2000
    mixed = toy.mixtures(means, 48)
    slope = np.polyfit(mixed.obsm["truth"]["D"], judge(mixed, reference_of(means.drop("D")))[1], 1)[0]
    assert slope == pytest.approx(1, abs=0.3)


def test_a_type_in_few_rows_is_found_although_their_sum_hides_it():
    means = MEANS.copy()
    means.iloc[:3, 60:80] = means.iloc[3, 60:80].to_numpy() / 30
    shares = np.append(np.zeros(98), [0.3, 0.5])
    known = np.random.default_rng(0).dirichlet(np.full(3, 30), 100) * (1 - shares[:, None])
    unexplained = judge(toy.mixtures(means, np.column_stack([known, shares])), reference_of(means.drop("D")))[1]
    assert unexplained[:98].max() < 0.02
    np.testing.assert_allclose(unexplained[98:], shares[98:], rtol=0.35)


@pytest.mark.parametrize("n_rows", [1, 12])
@pytest.mark.parametrize("share", [0.1, 0.4])
def test_a_lone_sample_and_a_constant_share(without_d, n_rows, share):
    np.testing.assert_allclose(judge(with_d([share] * n_rows), without_d)[1], share, rtol=0.35)


@pytest.mark.parametrize("method", METHODS)
def test_nothing_missing(bulk, method):
    fit, unexplained = judge(bulk, reference_of(toy.profiles()), method=method)
    assert fit.mean() > 0.9
    assert unexplained.max() < 0.005


@pytest.mark.parametrize("options", [{"shares": 1}, {"shares": 12}, SPOTS])
@pytest.mark.parametrize("seed", range(3))
def test_a_platform_effect_lowers_the_fit_but_is_no_missing_type(cells, options, seed):
    fit, unexplained = judge(toy.mixtures(platform=0.5, seed=seed, **options), cells)
    assert fit.mean() < 0.96
    assert unexplained.mean() < 0.1


@pytest.mark.parametrize("n_cells", [500, 0.012])
def test_the_fit_against_a_plain_calculation(cells, n_cells):
    mixed = toy.mixtures(n_cells=n_cells)
    sa.tl.deconvolve(mixed, cells, genes=list(mixed.var_names), fractions="rna")
    counts = cells.to_df()
    profiles = counts.div(counts.sum(axis=1), axis=0).groupby(cells.obs["cell_type"]).mean().to_numpy()
    y, fitted = mixed.X.astype(float), mixed.obsm["proportions"].to_numpy() @ profiles
    weights = 1 / (profiles.mean(axis=0) + y.sum(axis=0) / y.sum())
    with np.errstate(divide="ignore"):
        cosine = (y * fitted) @ weights / np.sqrt((y * (y - 1)) @ weights * (fitted**2 @ weights))
    assert cosine.min() < 1
    np.testing.assert_allclose(mixed.obs["proportions_fit"], np.minimum(cosine, 1), atol=1e-4)


def test_order_blocks_and_libraries_do_not_matter(without_d):
    mixed, rng = toy.mixtures(MEANS, 2500, n_cells=0.5), np.random.default_rng(0)  # more rows than are sampled
    expected = np.array(judge(mixed, without_d))
    rows, genes = rng.permutation(mixed.n_obs), rng.permutation(mixed.n_vars)
    np.testing.assert_allclose(judge(mixed[rows][:, genes].copy(), without_d), expected[:, rows], atol=1e-4)

    lazy = mixed.copy()
    lazy.X = da.from_array(mixed.X, (700, -1))
    np.testing.assert_allclose(judge(lazy, without_d), expected, atol=1e-4)

    other = with_d([0, 0.1, 0.3], platform=0.3)
    both = ad.concat([other, mixed], label="slide", index_unique="-")
    separate = np.hstack([judge(other, without_d), expected])
    np.testing.assert_allclose(judge(both, without_d, library_key="slide"), separate, atol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(10, 40), st.sampled_from([0.02, 500]), st.booleans())
def test_odd_inputs_give_shares(seed, n_rows, n_genes, n_cells, identical):
    means = MEANS.drop("D")
    genes = np.random.default_rng(seed).choice(means.columns[50:90], n_genes, replace=False)
    means.loc["A", genes] = 0
    mixed = toy.mixtures(MEANS, n_rows, n_cells=n_cells, seed=seed)
    mixed.X[:, means.columns.get_indexer(genes)] += 1
    if identical:
        mixed.X[:] = mixed.X[0]
    values = np.array(judge(mixed, reference_of(means), genes=list(genes), method="nnls"))
    assert ((values >= 0) & (values <= 1)).all()


@pytest.mark.parametrize("n_rows", [4, 12, 200])
def test_stray_counts_in_very_shallow_rows_are_no_unknown_type(cells, n_rows):
    assert not judge(toy.mixtures(shares=n_rows, n_cells=0.01), cells)[1].any()


@pytest.mark.parametrize("options", [{}, {"platform": 0.5}, SPOTS])
def test_an_unknown_type_is_named_and_inflates_no_known_one(options):
    means = MEANS.copy()
    means.iloc[3, 80:] = means.iloc[0, 80:]  # a relative of A, which would take its RNA
    mixed = toy.mixtures(means, **{"shares": 24} | options)
    sa.tl.deconvolve(mixed, reference_of(means.drop("D")))
    truth, unknown = mixed.obsm["truth"], mixed.uns["proportions"]["unknown"]
    found = mixed.obsm["proportions"].mul(1 - mixed.obs["proportions_unexplained"], axis=0)
    np.testing.assert_allclose(found.mean(), truth.mean()[:3], atol=0.05)
    assert set(unknown["markers"].item().split(", ")) <= set(means.columns[60:80])
    assert unknown["share"].item() == pytest.approx(mixed.obs["proportions_unexplained"].mean())


def test_a_known_type_s_new_genes_go_to_that_type(without_d):
    means = MEANS.drop("D")
    means.iloc[0, 60:70] = means.iloc[0, :10].to_numpy() / 2
    mixed = toy.mixtures(means, 24)
    sa.tl.deconvolve(mixed, without_d)
    assert not mixed.obs["proportions_unexplained"].any()
    assert toy.error(mixed) < 0.05


def test_intervals_hold_beside_an_unknown_type(without_d):
    mixed = with_d(np.linspace(0, 0.6, 24))
    sa.tl.deconvolve(mixed, without_d)
    sa.tl.intervals(mixed)
    lower, upper, truth = (mixed.obsm[key] for key in ("proportions_lower", "proportions_upper", "truth"))
    truth = truth[lower.columns].div(1 - truth["D"], axis=0)
    assert ((lower <= truth) & (truth <= upper)).all(axis=None)
    assert (upper - lower).to_numpy().mean() < 0.3
