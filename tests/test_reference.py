import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, stats

import scadroit as sa


def two_types(counts):
    """The same counts as both types, so that the first column of each table describes them."""
    obs = pd.DataFrame({"type": np.repeat(["x", "y"], len(counts))}, index=map(str, range(2 * len(counts))))
    adata = ad.AnnData(np.vstack([counts, counts]).astype(np.float32), obs)
    sa.tl.adroit_reference(adata, "type")
    return adata


@pytest.mark.parametrize(("mean", "dispersion"), [(0.3, 4.0), (2.0, 0.5), (8.0, 0.1), (40.0, 1.5), (3000.0, 0.3)])
def test_negative_binomial_matches_statsmodels(mean, dispersion):
    from statsmodels.discrete.discrete_model import NegativeBinomial

    rng = np.random.default_rng(0)
    counts = rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * mean), 400)
    adata = two_types(np.column_stack([counts, np.ones(400)]))
    model = NegativeBinomial(counts, np.ones((400, 1)))
    intercept, alpha = model.fit([np.log(mean), dispersion], method="newton", disp=False).params
    assert adata.varm["adroit_mean"].iloc[0, 0] == pytest.approx(np.exp(intercept), rel=1e-5)
    assert adata.varm["adroit_dispersion"].iloc[0, 0] == pytest.approx(alpha, rel=1e-5)


@given(st.lists(st.one_of(st.integers(0, 3), st.integers(0, 3000)), min_size=10, max_size=40))
def test_no_dispersion_is_more_likely_than_the_fitted_one(counts):
    counts = np.array(counts)
    fitted = float(two_types(np.column_stack([counts, np.ones(len(counts))])).varm["adroit_dispersion"].iloc[0, 0])
    if counts.var() <= counts.mean() + 1e-9:
        assert fitted == 0
        return

    def loss(log_dispersion):
        size = np.exp(-log_dispersion)
        return -stats.nbinom.logpmf(counts, size, size / (size + counts.mean())).sum()

    assert loss(np.log(fitted)) <= optimize.minimize_scalar(loss, bounds=(-12, 10), method="bounded").fun + 1e-6


def test_statistics_match_pandas(cells):
    counts, types = cells.to_df().astype(float), cells.obs["cell_type"]
    shares = counts.div(counts.sum(axis=1), axis=0)
    expected = {
        "mean": counts.groupby(types).mean(),
        "variance": counts.groupby(types).var(ddof=0),
        "cpm": (shares * 1e6).groupby(types).mean(),
        "detected": (counts > 0).groupby(types).sum(),
        "log_mean": np.log1p(shares * 1e4).groupby(types).mean(),
        "log_variance": np.log1p(shares * 1e4).groupby(types).var(ddof=0),
    }
    for name, table in expected.items():
        np.testing.assert_allclose(cells.varm[f"adroit_{name}"], table.T, rtol=1e-5, err_msg=name)
    by_pair = counts.groupby([types, cells.obs["donor"]])
    np.testing.assert_array_equal(cells.varm["adroit_donor_sums"].toarray(), by_pair.sum().T)
    np.testing.assert_array_equal(cells.uns["adroit"]["n_cells"].ravel(), by_pair.size())
    np.testing.assert_array_equal(cells.uns["adroit"]["rna"].ravel(), by_pair.sum().sum(axis=1))


def test_specificity_is_mean_over_variance_in_the_highest_type(cells):
    mean, dispersion = cells.varm["adroit_mean"], cells.varm["adroit_dispersion"]
    for gene, highest in mean.idxmax(axis=1).items():
        mu = mean.loc[gene, highest]
        expected = mu / (mu + dispersion.loc[gene, highest] * mu**2)
        assert cells.varm["adroit_weights"].loc[gene, "specificity"] == pytest.approx(expected, rel=1e-5)


def test_stability_falls_for_a_gene_that_differs_between_donors(cells):
    varied = toy.cells()
    counts = varied.X.toarray()
    counts[varied.obs["donor"] == "d0", 100] *= 5
    varied.X = counts
    sa.tl.adroit_reference(varied, "cell_type", sample_key="donor")
    assert (
        varied.varm["adroit_weights"]["stability"].iloc[100] < cells.varm["adroit_weights"]["stability"].iloc[100] / 20
    )


def test_stability_without_donors_is_the_limit_of_the_bootstrap():
    adata, rng = toy.cells(), np.random.default_rng(0)
    sa.tl.adroit_reference(adata, "cell_type")
    draws = np.hstack([rng.multinomial(90, np.full(90, 1 / 90), 20_000) for _ in toy.TYPES])
    pooled = draws @ adata.X.toarray()
    expected = np.minimum(pooled.mean(axis=0) / pooled.var(axis=0), 1)
    np.testing.assert_allclose(adata.varm["adroit_weights"]["stability"], expected, rtol=0.06)


@pytest.mark.parametrize("genes", ["markers", "variable"])
def test_selection_finds_planted_markers_and_skips_mitochondria(genes):
    flat = pd.DataFrame(np.tile(np.random.default_rng(0).lognormal(0, 1.5, 6000), (3, 1)), toy.TYPES).add_prefix("flat")
    adata = toy.cells(
        pd.concat([toy.profiles(), flat], axis=1).rename(columns={"G0": "MT-CO1", "G1": "mt-Nd1", "G2": "MT2A"})
    )
    sa.tl.adroit_reference(adata, "cell_type", genes=genes)
    selected = adata.var["adroit_selected"]
    assert not selected.iloc[:2].any()
    assert selected.iloc[2:60].all()
    assert selected.iloc[300:].mean() < (0.02 if genes == "markers" else 0.33)


def test_own_gene_list_is_kept_and_unknown_names_are_reported():
    adata = toy.cells()
    with pytest.warns(UserWarning, match="'nope'"):
        sa.tl.adroit_reference(adata, "cell_type", genes=["G3", "G25", "G47", "nope"])
    assert list(adata.var_names[adata.var["adroit_selected"]]) == ["G3", "G25", "G47"]


def test_repeated_entries_of_a_sparse_matrix_count_as_their_sum(cells):
    split = toy.cells()
    x = split.X
    halves = np.column_stack([x.data // 2, x.data - x.data // 2]).ravel()
    split.X = sparse.csr_matrix((halves, np.repeat(x.indices, 2), x.indptr * 2), x.shape)
    sa.tl.adroit_reference(split, "cell_type", sample_key="donor")
    pd.testing.assert_frame_equal(split.varm["adroit_dispersion"], cells.varm["adroit_dispersion"])


def test_masked_unlabelled_and_empty_cells_take_no_part():
    adata = toy.cells()
    counts = adata.X.toarray()
    counts[10:15] = 0
    adata.X = counts
    adata.obs.loc[adata.obs_names[5:10], "cell_type"] = np.nan
    rest = adata[15:].copy()
    sa.tl.adroit_reference(adata, "cell_type", mask_obs=np.arange(adata.n_obs) >= 5)
    sa.tl.adroit_reference(rest, "cell_type")
    pd.testing.assert_frame_equal(adata.varm["adroit_mean"], rest.varm["adroit_mean"])


@pytest.mark.parametrize("kind", ["tpm", "rpkm", "rounded", "purified", "purified replicates"])
def test_references_that_do_not_tell_rna_per_cell(kind):
    means = toy.profiles(sizes=[1, 4, 1])
    reference, mixed = toy.cells(means), toy.mixtures(means, [[0.5, 0.5, 0]], n_cells=5000)
    counts = reference.to_df()
    if kind.startswith("purified"):
        sums = counts.groupby([reference.obs[key] for key in ["cell_type", "donor"][: len(kind.split())]]).sum()
        reference = ad.AnnData(sums.to_numpy(), var=reference.var)
        reference.obs["cell_type"] = sums.index.get_level_values(0)
    else:
        totals = {"tpm": 1e6, "rounded": 1e4}.get(kind, np.linspace(4e5, 6e5, len(counts))[:, None])
        reference.X = (counts.div(counts.sum(axis=1), axis=0).to_numpy() * totals).round(0 if kind == "rounded" else 6)
    sa.tl.adroit_reference(reference, "cell_type")
    with pytest.raises(ValueError, match=r"RNA per cell.*fractions='rna'.*cell_sizes="):
        sa.tl.deconvolve(mixed, reference)
    sa.tl.deconvolve(mixed, reference, fractions="rna")
    np.testing.assert_allclose(mixed.obsm["proportions"], [[0.2, 0.8, 0]], atol=0.02)
    sa.tl.deconvolve(mixed, reference, cell_sizes={"A": 1, "B": 4, "C": 1})
    assert toy.error(mixed) < 0.02


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groupby": "celltype"}, "no column of .obs. Choose from 'cell_type'"),
        ({"sample_key": "patient"}, "sample_key='patient' is no column"),
        ({"groupby": "same"}, "at least two cell types"),
        ({"layer": "counts"}, "not in .layers"),
        ({"layer": "nan"}, "NaN"),
        ({"layer": "negative"}, "negative values"),
        ({"use_raw": True}, "no .raw"),
        ({"genes": "best"}, "'markers', 'variable' or a list"),
        ({"key_added": "a/b"}, "cannot be saved"),
        ({"key_added": "notes"}, "already holds something else"),
        ({"mask_obs": np.arange(3)}, "one True or False for each"),
        ({"n_jobs": 0}, "positive integer"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(arguments, message):
    adata = toy.cells()
    adata.obs["same"], adata.uns["notes"] = "x", "mine"
    for name, value in {"nan": np.nan, "negative": -1}.items():
        adata.layers[name] = adata.X.copy()
        adata.layers[name].data[-1] = value
    before = toy.snapshot(adata)
    with pytest.raises(ValueError, match=message):
        sa.tl.adroit_reference(adata, **{"groupby": "cell_type"} | arguments)
    assert toy.snapshot(adata) == before


def test_a_type_without_any_counts_is_named():
    adata = toy.cells()
    adata.X = adata.X.toarray() * (adata.obs["cell_type"] != "B").to_numpy()[:, None]
    with pytest.raises(ValueError, match="'B' has zero counts"):
        sa.tl.adroit_reference(adata, "cell_type")
