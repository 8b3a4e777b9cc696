import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import scadroit as sa
from scadroit._blocks.block import as_block
from scadroit._model.pair_ranks import UNRANKED, pair_ranks
from scadroit._model.row_fit import RowModel, costs_of, fit_rows


def rmse(mixed, cells, **options):
    sa.tl.deconvolve(mixed, cells, options=options)
    return sa.metrics.evaluate(mixed)["rmse"]


def summarised(cells):
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    return cells


@given(st.integers(0, 10**6), st.integers(2, 12), st.sampled_from([3, 30, 300, 30_000]), st.booleans())
def test_rows_reach_the_optimum_that_scipy_finds(seed, n_types, depth, dense):
    rng = np.random.default_rng(seed)
    profiles = rng.dirichlet(np.full(80, 0.3), n_types).astype(np.float32) + np.float32(1e-7)
    counts = rng.poisson(depth * rng.dirichlet(np.full(n_types, 0.3)) @ profiles * rng.lognormal(0, 0.3, 80))
    counts[0] += 1
    linear, quadratic = rng.uniform(1, 3, 80).astype(np.float32), np.full(80, 0.09 * dense, np.float32)
    model = RowModel(profiles, linear, quadratic, 0.2, dense)
    amounts = np.full((1, n_types), 1 / n_types)
    fit_rows(as_block(counts[None], np.arange(1)), model, costs_of(model), amounts, False)

    def loss(x):
        means = x @ profiles.astype(float) + 1e-12
        if not dense:
            return -((counts * np.log(means) - means) / linear).sum()
        # The integral of (y - m) / variance: a negative binomial's log-likelihood.
        likelihood = counts / linear * np.log(means) - (counts / linear + 1 / 0.09) * np.log(linear + 0.09 * means)
        return -likelihood.sum() - 0.2 * np.log(x).sum()

    starts = [np.log(amounts[0] + 1e-3), np.full(n_types, np.log(depth / n_types))]
    best = min(
        optimize.minimize(lambda x: loss(np.exp(x)), x, method="L-BFGS-B", bounds=[(-30, 15)] * n_types, tol=1e-14).fun
        for x in starts
    )
    assert amounts.min() >= 0
    assert loss(amounts[0]) <= best + 0.02


@given(st.integers(0, 10**6), st.integers(2, 10))
def test_pair_ranks_match_full_sorts(seed, n_types):
    rng = np.random.default_rng(seed)
    means, variances = rng.poisson(5, (n_types, 400)).astype(np.float32), np.ones((n_types, 400), np.float32)
    means[:, :300] += rng.random((n_types, 300))  # the other genes have ties
    gaps = means[:, None] - means
    ranks = stats.rankdata(-gaps, method="min", axis=2) - 1
    expected = np.where(gaps > 0, ranks, UNRANKED).min(axis=(0, 1))
    found = pair_ranks(means, variances, 60, 2)
    ranked = found < UNRANKED
    assert ranked.sum() >= 20
    np.testing.assert_array_equal(found[ranked], expected[ranked])


def test_a_platform_effect_is_corrected(cells):
    errors = [
        [rmse(toy.mixtures(platform=0.8, seed=seed), cells, correct_platform=on) for on in (True, False)]
        for seed in range(6)
    ]
    corrected, uncorrected = np.mean(errors, axis=0)
    assert corrected < min(uncorrected, 0.03)


def test_a_lone_sample_from_another_platform_is_not_overfitted(cells):
    assert np.mean([rmse(toy.mixtures(shares=1, platform=0.8, seed=seed), cells) for seed in range(6)]) < 0.05


def test_a_cohort_unlike_the_reference_is_not_pulled_towards_it(cells):
    shares = np.random.default_rng(0).dirichlet([900, 80, 20], 10)
    mixed = toy.mixtures(shares=shares, platform=0.4)
    sa.tl.deconvolve(mixed, cells)
    assert toy.error(mixed) < 0.03


def test_denoising_helps_with_few_cells_of_similar_types():
    errors = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        values = rng.lognormal(0, 1, 1500) * np.where(rng.random((4, 1500)) < 0.03, 3, 1) / 4
        means = pd.DataFrame(values, list("ABCD")).add_prefix("G")
        cells, mixed = summarised(toy.cells(means, 25, seed=seed)), toy.mixtures(means, 30, seed=seed)
        errors.append([rmse(mixed, cells, denoise=on, adapt=False) for on in (True, False)])
    denoised, raw = np.mean(errors, axis=0)
    assert denoised < 0.8 * raw


def test_adapting_discounts_genes_that_vary_between_samples(cells):
    mixed = toy.mixtures(shares=40)
    mixed.X[:, :60:3] = np.round(mixed.X[:, :60:3] * np.random.default_rng(0).lognormal(0, 0.8, (40, 20)))
    assert rmse(mixed, cells) < 0.6 * rmse(mixed, cells, adapt=False)


def test_absent_types_stay_absent_and_rare_ones_are_found(cells):
    mixed = toy.mixtures(shares=[[0.6, 0.4, 0], [0.6, 0.38, 0.02]] * 5, platform=0.3)
    sa.tl.deconvolve(mixed, cells)
    found = mixed.obsm["proportions"]["C"]
    assert found[::2].max() < 0.004
    assert found[1::2].between(0.012, 0.03).all()


def test_genes_that_the_assay_skips_do_no_harm(cells, bulk):
    bulk.X[:, np.r_[0:14, 100:200]] = 0
    sa.tl.deconvolve(bulk, cells)
    assert toy.error(bulk) < 0.03


@pytest.mark.parametrize("n_cells", [500, 3])
@pytest.mark.parametrize("share_of_genes", [0, 0.02])
def test_lookalikes_are_named_and_their_sum_holds(share_of_genes, n_cells):
    means = toy.profiles()
    means.loc["A2"] = means.loc["A"] * np.where(np.arange(toy.N_GENES) >= (1 - share_of_genes) * toy.N_GENES, 1.5, 1)
    mixed = toy.mixtures(means, [[0.2, 0.3, 0.3, 0.2]] * 8, n_cells=n_cells)
    with pytest.warns(UserWarning, match="look-alike types apart: 'A' and 'A2'"):
        sa.tl.deconvolve(mixed, summarised(toy.cells(means)))
    found = mixed.obsm["proportions"]
    assert mixed.uns["proportions"]["lookalikes"][["first", "second"]].to_numpy().tolist() == [["A", "A2"]]
    np.testing.assert_allclose(found["A"] + found["A2"], 0.4, atol=0.05)
    if not share_of_genes:
        np.testing.assert_allclose(found["A"], found["A2"], atol=1e-9)


def test_distinct_types_are_no_lookalikes(cells, bulk):
    sa.tl.deconvolve(bulk, cells)
    assert bulk.uns["proportions"]["lookalikes"].empty


def test_only_copies_of_one_type_are_split_evenly(bulk):
    cells = toy.cells(toy.profiles().iloc[:1])
    both = ad.concat({"x": cells, "y": cells}, label="cell_type", index_unique="-")
    with pytest.warns(UserWarning, match="look-alike"):
        sa.tl.deconvolve(bulk, summarised(both))
    np.testing.assert_allclose(bulk.obsm["proportions"], 0.5)


@toy.needs_shared
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_beta_cells_lead_and_fall_with_hba1c_in_real_islets():
    cells, bulk = (
        ad.read_h5ad(toy.SHARED / f"data/{name}.h5ad") for name in ("baron_pancreas_human", "bulk_fadista_islets")
    )
    sa.tl.deconvolve(bulk, summarised(cells))
    found = bulk.obsm["proportions"]
    assert found.mean().idxmax() == "beta"
    assert found["alpha"].mean() > found["delta"].mean() > found["schwann"].mean()
    assert stats.spearmanr(found["beta"], bulk.obs["hba1c"]).statistic < -0.4


def test_a_deeply_sequenced_donor_does_not_make_its_types_look_large(bulk):
    donors = {"deep": toy.cells(toy.profiles() * 4, 120, seed=1), "shallow": toy.cells(n_per_type=120, seed=2)}
    cells = ad.concat(donors, label="donor", index_unique="-")
    # The deep donor gave most of type A, and little else.
    common = (cells.obs["cell_type"] == "A") == (cells.obs["donor"] == "deep")
    sa.tl.deconvolve(bulk, summarised(cells[common | (np.arange(cells.n_obs) % 6 == 0)].copy()))
    assert toy.error(bulk) < 0.03


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@given(
    st.integers(0, 10**6), st.integers(2, 9), st.integers(2, 30), st.sampled_from([0.01, 1, 3000]), st.integers(1, 9)
)
def test_odd_but_valid_data_give_proportions_and_intervals(seed, n_types, n_cells, depth, n_rows):
    rng = np.random.default_rng(seed)
    means = pd.DataFrame(rng.gamma(rng.choice([0.2, 5]), 5, (n_types, 60))).rename(index=str).add_prefix("G")
    shares = rng.dirichlet(np.full(n_types, rng.choice([0.05, 50])), n_rows)
    mixed = toy.mixtures(means, shares, depth, platform=rng.choice([0, 2]), seed=seed)
    mixed.X[0, :30] += 1
    sa.tl.deconvolve(mixed, summarised(toy.cells(means, n_cells, seed=seed)))
    sa.tl.intervals(mixed)
    fitted = mixed.obsm["proportions"].notna().all(axis=1)
    assert fitted[mixed.X.sum(axis=1) > 20].all()
    np.testing.assert_allclose(mixed.obsm["proportions"][fitted].sum(axis=1), 1)
    assert np.isfinite(mixed.obsm["proportions_upper"][fitted]).all(axis=None)
    assert mixed.obs.loc[fitted, ["proportions_fit", "proportions_unexplained"]].stack().between(0, 1).all()
    assert np.isfinite(sa.tl.type_expression(mixed).X).all()


def test_rows_too_shallow_for_most_pairs_get_one_plain_warning():
    means = toy.profiles(list("ABCDEF"))
    mixed = toy.mixtures(means, 300, n_cells=0.008)
    with pytest.warns(UserWarning, match="too few counts in these genes to tell most pairs"):
        sa.tl.deconvolve(mixed, summarised(toy.cells(means)))
    assert mixed.obs["proportions_unexplained"].max() == 0
