"""References that are put together from several sources, or given as a table."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy
from scipy import sparse
from sources import in_batch

import scadroit as sa
from scadroit._inputs.containers import Target
from scadroit._storage.references import read_reference
from scadroit.tl._choose_reference import choose_reference

MEANS = toy.profiles(sizes=[1, 2, 1.5])
each_key = pytest.mark.parametrize("key", ["batch_key", "sample_key"])


def error(cells, means=MEANS, method="likelihood", **options):
    mixed = toy.mixtures(means)
    sa.tl.adroit_reference(cells, "cell_type", **options)
    sa.tl.deconvolve(mixed, cells, method=method)
    return toy.error(mixed)


def uneven(cells, chances=(0.1, 0.8, 0.3)):
    """Mask a batch that holds most cells of one type, and few of the others."""
    return np.random.default_rng(0).random(cells.n_obs) < np.array(chances)[cells.obs["cell_type"].cat.codes]


def misfit(cells, means=MEANS):
    """The typical log ratio of the stored means to the true ones, in the worst type."""
    ratios = np.log((cells.varm["adroit_mean"].T + 0.1) / (means + 0.1)).where(means > 3)
    return np.sqrt((ratios**2).mean(axis=1)).max()


@each_key
@pytest.mark.parametrize(
    "effect", [{"depth": 100}, {"depth": 100, "platform": 0.7}, {"platform": 0.9}, {"unlisted": 0.4}]
)
def test_a_batch_is_undone_through_the_types_that_it_shares(key, effect):
    cells = toy.cells(MEANS)
    cells = in_batch(cells, uneven(cells), **effect)
    assert error(cells, method="nnls", **{key: "batch"}) < 0.04
    assert misfit(cells) < 0.2
    assert misfit(cells, cells.to_df().groupby(cells.obs["cell_type"]).mean()) > 0.4  # plain means are far off


def test_batches_are_linked_by_a_chain_of_types():
    means = toy.profiles("ABCD", sizes=[1, 2, 1, 3])
    cells = toy.cells(means)
    batches = np.digitize(np.arange(cells.n_obs), [140, 230])  # A and B; B and C; C and D
    for batch, depth in ((1, 5), (2, 40)):
        cells = in_batch(cells, batches == batch, depth=depth, platform=0.4, seed=batch)
    cells.obs["batch"] = batches
    assert error(cells, means, batch_key="batch") < 0.04
    sizes = cells.varm["adroit_mean"].sum()
    np.testing.assert_allclose(sizes / sizes["A"], [1, 2, 1, 3], rtol=0.15)


def test_ordinary_donors_keep_their_raw_counts():
    cells = toy.cells(MEANS)
    cells = in_batch(cells, uneven(cells), depth=1.5, platform=0.2)
    sa.tl.adroit_reference(cells, "cell_type", sample_key="batch")
    np.testing.assert_allclose(cells.varm["adroit_mean"].T, cells.to_df().groupby(cells.obs["cell_type"]).mean(), 1e-5)


def test_barcodes_as_donors_are_no_batches():
    cells = toy.cells(MEANS)
    cells.obs["barcode"] = cells.obs_names
    assert error(cells, sample_key="barcode") < 0.03
    assert not cells.uns["adroit"]["cautions"].any()


def test_a_gene_that_was_never_measured_in_some_type_is_left_out():
    cells = toy.cells(MEANS)
    cells = in_batch(cells, uneven(cells, (0.3, 1, 0.3)), unlisted=0.3)
    unlisted = ~cells[cells.obs["batch"] == "other"].to_df().any()
    assert error(cells, batch_key="batch") < 0.04
    assert (cells.varm["adroit_mean"].any(axis=1) != unlisted).all()
    mixed = sa.tl.deconvolve(toy.mixtures(MEANS), sa.get.reference(cells), copy=True)
    assert mixed.uns["proportions"]["matching"]["n_usable"] == (~unlisted).sum()
    assert not mixed.obs["proportions_unexplained"].any()  # their counts are no sign of a missing type


@each_key
@pytest.mark.parametrize("depth", [8, 100])
def test_a_type_from_its_own_run_does_not_get_that_runs_depth(key, depth):
    cells = toy.cells()
    cells = in_batch(cells, cells.obs["cell_type"] == "B", depth=depth)
    with pytest.warns(UserWarning, match="holds 'B' together with the other types"):
        assert error(cells, toy.profiles(), **{key: "batch"}) < 0.04
    assert [bool(caution) for caution in cells.uns["adroit"]["cautions"]] == [False, True, False]


@pytest.mark.parametrize("method", ["likelihood", "adroit", "nnls"])
def test_a_few_deep_cells_do_not_lead(method):
    cells = toy.cells(MEANS)
    deep = in_batch(cells, uneven(cells, (0.02, 0.1, 0.05)), depth=300)
    assert error(deep, method=method) < error(cells, method=method) + 0.01


def test_plate_reads_among_molecules_are_found_without_a_key():
    rng = np.random.default_rng(0)
    means = pd.DataFrame(rng.lognormal(-3, 1.5, 3000) * rng.lognormal(0, 1, (3, 3000)), toy.TYPES).add_prefix("G")
    cells = toy.cells(means, 60)
    assert error(in_batch(cells, uneven(cells, (0.1, 0.7, 0.3)), depth=200, platform=0.5), means) < 0.05


def with_cluster(profile):
    cells = toy.cells(MEANS)
    counts = np.random.default_rng(0).poisson(profile / profile.sum() * 200, (60, toy.N_GENES))
    obs = pd.DataFrame({"cell_type": "small"}, [f"small{i}" for i in range(60)])
    return ad.concat([cells, ad.AnnData(sparse.csr_matrix(counts, dtype="f4"), obs, cells.var)])


def test_empty_droplets_are_left_out_unless_they_are_named(tmp_path):
    cells, mixed = with_cluster(MEANS.sum().to_numpy()), toy.mixtures(MEANS)
    with pytest.warns(UserWarning, match="'small' look like empty droplets"):
        assert error(cells) < 0.03
    saved = toy.reopened(sa.get.reference(cells), tmp_path)
    sa.tl.deconvolve(mixed, saved, method="nnls", cell_types=[*toy.TYPES, "small"])
    assert list(mixed.uns["proportions"]["cautions"]) == ["", "", "", "looks like empty droplets"]


def test_small_cells_with_genes_of_their_own_are_no_droplets():
    cells = with_cluster(toy.profiles("ABCD").loc["D"].to_numpy())
    sa.tl.adroit_reference(cells, "cell_type")
    assert not cells.uns["adroit"]["droplets"].any()


def signature():
    """Markers alone, whose sums differ fivefold; and exact mixtures of the whole profiles, in shares of RNA."""
    whole = toy.profiles() * 500
    rng, table = np.random.default_rng(0), whole.T.iloc[np.r_[:4, 20:30, 40:60]]
    truth = pd.DataFrame(rng.dirichlet(np.ones(3), 8), [f"m{i}" for i in range(8)], whole.index)
    return table, ad.AnnData(truth @ whole, obsm={"truth": truth})


@pytest.mark.parametrize("form", ["frame", "transposed", "genes in a column", "file", "attached", "another scale"])
def test_a_table_of_markers_is_a_reference(form, tmp_path):
    table, mixed = signature()
    table.rename_axis("Gene symbol").to_csv(tmp_path / "signature.txt", sep="\t")
    sources = {"transposed": table.T, "genes in a column": table.reset_index(), "another scale": table / 1e6}
    source = (sources | {"file": tmp_path / "signature.txt"}).get(form, table)
    if form == "attached":
        sa.pp.match_genes(mixed, source)
    sa.tl.deconvolve(mixed, None if form == "attached" else source)
    assert toy.error(mixed) < 0.005
    assert mixed.uns["proportions"]["params"]["fractions"] == "rna"


@pytest.mark.parametrize("method", ["likelihood", "adroit", "nnls"])
@pytest.mark.parametrize("unit", ["bulk", None])
def test_purified_profiles_of_markers_keep_their_scale(method, unit):
    table, mixed = signature()
    profiles = ad.AnnData(table.T, table.columns.to_frame(name="cell_type"))
    sa.tl.adroit_reference(profiles, "cell_type", unit=unit)
    sa.tl.deconvolve(mixed, profiles, method=method, fractions="rna")
    assert toy.error(mixed) < 0.005


def test_whole_profiles_in_a_table_may_each_have_their_own_depth():
    mixed = signature()[1]
    sa.tl.deconvolve(mixed, toy.profiles().T * [10, 500, 70])
    assert toy.error(mixed) < 0.005
    sa.tl.deconvolve(mixed, toy.profiles().T, cell_sizes={"A": 1, "B": 2, "C": 1})
    cells = mixed.obsm["truth"] / [1, 2, 1]
    np.testing.assert_allclose(mixed.obsm["proportions"], cells.div(cells.sum(axis=1), axis=0), atol=0.003)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[["A"]], "for each of 2 to 500 cell types"),
        (lambda table: table.assign(B=0), "zero in every gene of 'B'"),
        (lambda table: table.mask(table > 2e4), "The reference table has NaN"),
        (lambda table: np.log2(toy.profiles().T * 500 + 1), "The reference table looks log-transformed"),
    ],
)
def test_bad_tables_are_named(change, message):
    table, mixed = signature()
    with pytest.raises(ValueError, match=message):
        sa.tl.deconvolve(mixed, change(table))


def with_broad_labels():
    cells = toy.cells(MEANS)[20:].copy()
    cells.obs["broad"] = np.where(cells.obs["cell_type"] == "C", "C", "AB")
    return cells


def test_merged_types_have_the_statistics_of_their_pooled_cells():
    cells = with_broad_labels()
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    sa.tl.adroit_reference(cells, "broad", sample_key="donor", key_added="broad")
    merged = choose_reference(Target(cells, None), cells, None, {"AB": ["A", "B"]})[0]
    pooled = read_reference(cells, "broad")
    assert list(merged.types) == list(pooled.types)
    for name in (
        "mean",
        "variance",
        "residual_variance",
        "cpm",
        "detected",
        "log_variance",
        "size_variance",
        "stability",
    ):
        np.testing.assert_allclose(getattr(merged, name), getattr(pooled, name), rtol=1e-3, err_msg=name)
    assert (merged.donor_sums != pooled.donor_sums).nnz == 0


def test_a_reference_carries_both_levels_of_labels(tmp_path):
    cells, mixed = with_broad_labels(), toy.mixtures(MEANS)
    sa.tl.adroit_reference(cells, ["broad", "cell_type"])
    sa.tl.deconvolve(mixed, toy.reopened(sa.get.reference(cells), tmp_path), cell_types=["C", "A", "B"])
    assert list(mixed.uns["proportions"]["levels"]["broad"]) == ["C", "AB", "AB"]
    with pytest.raises(ValueError, match="do not nest: the cells of 'A', 'B', 'C' have several labels"):
        sa.tl.adroit_reference(cells, ["cell_type", "donor"])
