import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pytest
import toy
from scipy import stats

import scadroit as sa
from scadroit._model.expression import Prior, Sums, estimate_profiles


def distance(a, b):
    return np.abs(a.div(a.sum(axis=1), axis=0) - b.div(b.sum(axis=1), axis=0)).sum(axis=1)


@pytest.mark.parametrize(("n_rows", "n_cells"), [(30, 500), (400, 3)])
def test_profiles_are_closer_to_the_donors_than_the_reference_is(cells, n_rows, n_cells):
    donor = toy.profiles() * np.random.default_rng(0).lognormal(0, 0.4, (3, toy.N_GENES))
    mixed = toy.mixtures(donor, n_rows, n_cells)
    sa.tl.deconvolve(mixed, cells)
    found = sa.tl.type_expression(mixed).to_df()
    np.testing.assert_allclose(found.sum(axis=1), 1e6, rtol=1e-4)
    assert (distance(found, donor) < distance(cells.varm["adroit_mean"].T, donor) / 2).all()


@pytest.mark.parametrize("gene", ["G150", "G5"], ids=["shared gene", "another type's marker"])
def test_a_planted_change_goes_to_its_type(cells, gene):
    changed = toy.profiles()
    rise = 3 * changed[gene].mean()
    changed.loc["B", gene] += rise
    mixed = ad.concat(
        {"well": toy.mixtures(shares=15), "ill": toy.mixtures(changed, 15, seed=3)}, label="state", index_unique="-"
    )
    sa.tl.deconvolve(mixed, cells)
    found = sa.tl.type_expression(mixed, groupby="state").to_df()[gene]
    change = np.array([found[f"ill: {name}"] - found[f"well: {name}"] for name in toy.TYPES])
    np.testing.assert_allclose(change / (rise / 2000 * 1e6), [0, 1, 0], atol=0.15)


@pytest.mark.parametrize("method", ["likelihood", "adroit"])
@pytest.mark.parametrize("scale", [1, 0.37])
def test_the_parts_add_up_to_the_observed_values(cells, method, scale, tmp_path):
    mixed = toy.mixtures(shares=[[1, 0, 0], [0.2, 0.3, 0.5], [0.6, 0.1, 0.3], [0, 0.5, 0.5]], n_cells=20)
    mixed.X *= scale
    mixed.var_names = [*mixed.var_names[:-2], "MT-CO1", "unknown"]
    sa.tl.deconvolve(mixed, cells, method=method, mask_obs=np.arange(4) != 2)
    parts = [sa.tl.type_expression(mixed, name) for name in toy.TYPES]
    np.testing.assert_allclose(sum(part.X for part in parts).toarray(), mixed.X * [[1], [1], [0], [1]], rtol=1e-5)
    np.testing.assert_allclose(parts[0].X.sum(axis=1).A1 / mixed.X.sum(axis=1), [1, 0.2, 0, 0], atol=0.05)
    assert parts[0].X[1].sum() / mixed.X[1].sum() == pytest.approx(parts[0].obs["rna_share"].iloc[1], abs=0.015)
    assert toy.reopened(parts[0], tmp_path).obs_names.equals(mixed.obs_names)


@pytest.mark.parametrize("has_totals", [True, False])
def test_a_subset_of_genes_keeps_its_counts_per_million(cells, bulk, has_totals):
    sa.tl.deconvolve(bulk, cells)
    few = bulk[:, np.r_[:20, 100:130]].copy()
    if not has_totals:
        del few.obs["proportions_total"]
    found, whole = (sa.tl.type_expression(data).to_df()[few.var_names] for data in (few, bulk))
    np.testing.assert_allclose(found.sum(axis=1), whole.sum(axis=1), rtol=0.05)


def test_split_counts_do_not_carry_the_groups(cells):
    mixed = toy.mixtures(shares=40)
    mixed.obs["group"] = list("xy") * 20
    sa.tl.deconvolve(mixed, cells)
    with pytest.warns(UserWarning, match="differential_expression"):
        split = sa.tl.type_expression(mixed, "B", groupby="group").to_df()
    shares = split.div(split.sum(axis=1), axis=0)
    assert stats.false_discovery_control(stats.ttest_ind(shares[::2], shares[1::2]).pvalue).min() > 0.05


def test_with_many_types_a_change_still_goes_to_its_own():
    rng, n_types = np.random.default_rng(0), 30
    reference, rna = rng.dirichlet(np.full(50, 5), n_types), rng.dirichlet(np.full(n_types, 0.1), 2000)
    truth = reference.copy()
    truth[reference[:, 0].argmin(), 0] += 0.05
    values = rna @ truth
    sums = Sums(rna.T @ rna, values.T @ rna, (values**2).sum(axis=0), len(rna), 1e5)
    found = estimate_profiles([sums], Prior(reference, np.full(n_types, 1e6), np.ones(50), 0.01), 1)[0]
    np.testing.assert_allclose(found.T, truth, atol=0.003)


def test_a_lone_sample_in_a_mudata(cells):
    mdata = md.MuData({"sc": cells, "bulk": toy.mixtures(shares=1)})
    sa.tl.deconvolve(mdata)
    assert (distance(sa.tl.type_expression(mdata).to_df(), toy.profiles()) < 0.1).all()
    with pytest.raises(ValueError, match="unknown cell types"):
        sa.tl.type_expression(mdata, "Z")


def test_residuals_and_their_plot_name_the_missing_types_markers(cells, bulk):
    sa.tl.deconvolve(bulk, cells, cell_types=["A", "B"], fractions="rna")
    genes = sa.get.residuals(bulk, "mix3")
    assert set(genes.index[:20]) == {f"G{j}" for j in range(40, 60)}
    np.testing.assert_allclose(genes["observed"][bulk.var_names], 1e6 * bulk.X[3] / bulk.X[3].sum(), rtol=1e-5)
    expected = cells.varm["adroit_cpm"][["A", "B"]] @ bulk.obsm["proportions"].iloc[3]
    np.testing.assert_allclose(genes["fitted"][bulk.var_names], expected, rtol=1e-4)

    points, bars = sa.pl.fit(bulk, "mix3", n_genes=5, show=False)
    assert [label.get_text() for label in bars.get_yticklabels()] == list(genes.index[:5])
    np.testing.assert_allclose(points.collections[-1].get_offsets(), genes[["fitted", "observed"]].iloc[:5])
    alone = plt.subplots()[1]
    assert sa.pl.fit(bulk, ax=alone) is alone
    plt.close("all")
