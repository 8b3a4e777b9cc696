"""Faults that users of other deconvolution tools have reported, one test each."""

import logging
import tracemalloc
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy
from scipy import sparse

import scadroit as sa
from scadroit._blocks import local_source

IDS = [f"ENSG{j:011}" for j in range(toy.N_GENES)]


def named(adata, names):
    adata = adata.copy()
    adata.var_names = list(names)
    return adata


def reference(cells=None, **options):
    cells = toy.cells() if cells is None else cells
    return sa.tl.adroit_reference(cells, "cell_type", **{"sample_key": "donor", **options}, copy=True)


def fit(mixed, cells, **options):
    sa.tl.deconvolve(mixed, cells, **options)
    return mixed.obsm["proportions"]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_versioned_ensembl_ids(cells, bulk):
    expected = fit(bulk.copy(), cells)
    ours = named(bulk, [*(f"{name}.14" for name in IDS[:-1]), "AC107638.2"])
    result = fit(ours, reference(named(toy.cells(), [*IDS[:-1], "AC107638.1"])))
    assert ours.uns["proportions"]["matching"]["matched_by"] == {"ensembl_id": 299}
    np.testing.assert_allclose(result, expected, atol=0.01)


def test_ids_against_symbols(cells, bulk):
    by_id = reference(named(toy.cells(), IDS))
    with pytest.raises(ValueError, match=r"0 of the mixtures' 300 \('G0'.*'ENSG00000000000'"):
        fit(bulk, by_id)
    bulk.var["gene_ids"], bulk.var["other"] = IDS, [f"x{j}" for j in range(300)]
    with pytest.raises(ValueError, match="'gene_ids' would share 300"):
        fit(bulk, by_id, gene_symbols="other")
    np.testing.assert_allclose(fit(bulk.copy(), cells), fit(bulk, by_id))
    assert bulk.uns["proportions"]["matching"]["mixture_names"] == "gene_ids"


def test_letter_case(cells, bulk):
    mouse = named(bulk, bulk.var_names.str.lower())
    with pytest.warns(UserWarning, match="letter case.*species"):
        fit(mouse, cells)
    assert (mouse.var_names[0], cells.var_names[0]) == ("g0", "G0")
    assert toy.error(mouse) < 0.03


@pytest.mark.filterwarnings("ignore:Variable names")
@pytest.mark.parametrize("side", ["mixtures", "cells"])
def test_repeated_symbol(cells, bulk, side):
    def split_first_gene(adata):
        values = adata.to_df().to_numpy()
        half = values[:, :1] // 2
        var = pd.DataFrame(index=[*adata.var_names, "G0"])
        return ad.AnnData(np.hstack([values[:, :1] - half, values[:, 1:], half]), adata.obs, var)

    expected = fit(bulk.copy(), cells, method="nnls", genes=bulk.var_names[:60])
    pair = (split_first_gene(bulk), cells) if side == "mixtures" else (bulk, reference(split_first_gene(cells)))
    with pytest.warns(UserWarning, match="summed: 'G0'"):
        np.testing.assert_allclose(fit(*pair, method="nnls", genes=bulk.var_names[:60]), expected, atol=1e-5)


def test_names_and_expression_are_counted_apart(cells, bulk):
    bulk.X[:, 60:] = 0
    fit(bulk, cells)
    matching = bulk.uns["proportions"]["matching"]
    assert (matching["n_shared"], matching["n_expressed"]) == (300, 60)


def test_few_genes_or_lost_markers(cells, bulk):
    with pytest.raises(ValueError, match="Too few shared genes: 5"):
        fit(bulk[:, :5].copy(), cells)
    means = toy.profiles()
    stands_out = means.loc["C"] > 1.5 * means.drop("C").max()
    with pytest.warns(UserWarning, match="No marker gene of 'C' is"):
        fit(bulk[:, ~stands_out].copy(), cells)


@pytest.mark.parametrize("backed", [False, True])
def test_atlas_stays_sparse(tmp_path, backed):
    n_cells, n_genes, per_cell = 50_000, 20_000, 100
    columns = np.random.default_rng(0).integers(0, 200, (n_cells, per_cell), np.int32) + np.arange(0, n_genes, 200)
    counts = sparse.csr_matrix((np.ones(columns.size, np.float32), columns.ravel(), np.arange(n_cells + 1) * per_cell))
    atlas = ad.AnnData(counts)
    atlas.obs["cell_type"] = pd.Categorical(np.resize(toy.TYPES, n_cells))
    if backed:
        atlas.write_h5ad(tmp_path / "atlas.h5ad")
        atlas = ad.read_h5ad(tmp_path / "atlas.h5ad", backed="r")
    assert peak_bytes(lambda: sa.tl.adroit_reference(atlas, "cell_type")) < 4 * n_cells * n_genes / 20
    np.testing.assert_allclose(atlas.varm["adroit_mean"].sum(), per_cell, rtol=1e-4)


def test_memory_follows_the_block_size(cells, monkeypatch, tmp_path):
    bins = sparse.csr_matrix(toy.mixtures(shares=2000, n_cells=0.025).X)
    ad.AnnData(sparse.vstack([bins] * 50), var=cells.var[[]]).write_h5ad(tmp_path / "bins.h5ad")
    fit(ad.AnnData(bins, var=cells.var[[]]), cells)  # compiled before memory is traced
    peaks, results = [], []
    for size in (200_000, 20_000_000):
        monkeypatch.setattr(local_source, "DISK_BLOCK_VALUES", size)
        slide = ad.read_h5ad(tmp_path / "bins.h5ad", backed="r")
        peaks.append(peak_bytes(lambda slide=slide: results.append(fit(slide, cells, n_jobs=1))))
    assert peaks[0] < peaks[1] / 2
    np.testing.assert_allclose(*results, atol=1e-5)


def test_log_and_scaled_values(cells, bulk):
    bulk.layers["counts"], bulk.X = bulk.X, np.log1p(bulk.X)
    with pytest.raises(ValueError, match=r"log-transformed.*deconvolve\(data, \.\.\., layer='counts'\)"):
        fit(bulk, cells)
    bulk.X = bulk.X - bulk.X.mean(axis=0)
    with pytest.raises(ValueError, match=r"negative.*layer='counts'"):
        fit(bulk, cells)
    fit(bulk, cells, layer="counts")
    assert toy.error(bulk) < 0.03


def test_counts_cpm_and_tpm(cells, bulk):
    lengths = np.random.default_rng(0).lognormal(0, 0.2, toy.N_GENES)
    for values in (bulk.X, bulk.X / lengths):
        bulk.layers["scaled"] = before = values / values.sum(axis=1, keepdims=True) * 1e6
        fit(bulk, cells, layer="scaled")
        assert toy.error(bulk) < 0.06
        np.testing.assert_array_equal(bulk.layers["scaled"], before)
    cells.layers["cpm"] = sparse.csr_matrix(cells.X.multiply(1e6 / cells.X.sum(axis=1)))
    with pytest.raises(ValueError, match="do not tell RNA per cell"):
        fit(bulk, reference(cells, layer="cpm"))


def test_transposed(cells, bulk):
    with pytest.raises(ValueError, match=r"transposed.*data\.T"):
        fit(bulk.T, cells)


def test_no_spot_is_lost(cells):
    spots = toy.mixtures(shares=3)
    spots.X = np.zeros_like(spots.X)
    spots.X[1, :5], spots.X[2, :100] = 1, 50
    with pytest.warns(UserWarning, match="1 of 3 rows"):
        assert fit(spots, cells).notna().all(axis=1).tolist() == [False, True, True]
    assert spots.uns["proportions"]["n_without_estimate"] == 1


def test_rows_keep_their_barcodes(cells, bulk):
    bulk = bulk[np.random.default_rng(0).permutation(bulk.n_obs)].copy()
    bulk.X[5] = 0
    with pytest.warns(UserWarning, match="NaN"):
        result = fit(bulk, cells)
    assert result.index.equals(bulk.obs_names)
    assert result.index[result.isna().any(axis=1)].tolist() == [bulk.obs_names[5]]
    assert (result - bulk.obsm["truth"]).abs().max(axis=None) < 0.03


def test_counts_only_in_unused_genes(cells, bulk):
    bulk.X[0, :60] = 0
    bulk.obsm["spatial"] = np.column_stack(np.divmod(np.arange(12), 4))
    with pytest.warns(UserWarning, match="1 of 12 rows have no counts in the genes used"):
        assert fit(bulk, cells, genes=bulk.var_names[:60]).iloc[0].isna().all()
    assert sa.pl.spatial_pie(bulk, show=False).collections


def test_an_empty_sample_changes_no_other(cells):
    five = toy.mixtures(shares=5)
    five.X[4] = 0
    with pytest.warns(UserWarning, match="1 of 5 rows"):
        result = fit(five, cells)
    assert result.iloc[4].isna().all()
    np.testing.assert_allclose(result.iloc[:4], fit(five[:4].copy(), cells), atol=1e-9)


@pytest.mark.parametrize("sample_key", ["donor", None])
def test_one_donor(bulk, caplog, sample_key):
    with caplog.at_level(logging.INFO, "scadroit"):
        cells = reference(toy.cells(n_donors=1), sample_key=sample_key)
    assert "variation between donors is unknown" in caplog.text
    fit(bulk, cells)
    assert toy.error(bulk) < 0.03
    with pytest.raises(sa.tl.NotApplicableError, match="donors"):
        fit(bulk, cells, method="bisque")


def test_a_type_of_one_donor(bulk):
    cells = toy.cells()
    cells = reference(cells[(cells.obs["cell_type"] != "C") | (cells.obs["donor"] == "d1")].copy())
    own = cells[cells.obs["cell_type"] == "C"].to_df().mean()
    np.testing.assert_allclose(cells.varm["adroit_mean"]["C"], own, rtol=1e-5)
    fit(bulk, cells)
    assert toy.error(bulk) < 0.04


def test_tiny_types_and_unused_categories():
    means = toy.profiles(list("ABCDEF"))
    cells = toy.cells(means)
    kept = cells.obs.groupby("cell_type").cumcount() < np.repeat([90, 90, 1, 2, 10, 0], 90)
    cells = ad.AnnData(cells.X[kept.to_numpy()], cells.obs[kept], cells.var)
    with pytest.warns(UserWarning, match=r"C \(1\), D \(2\).*mask_obs=.*cell_types="):
        cells = reference(cells)
    result = fit(toy.mixtures(means.iloc[:5]), cells)
    assert list(result) == list("ABCDE")
    assert np.isfinite(result).all(axis=None)
    assert list(fit(toy.mixtures(means.iloc[:2]), cells, cell_types=["A", "B"])) == ["A", "B"]


def test_one_sample(cells, caplog):
    one = toy.mixtures(shares=[[0.2, 0.3, 0.5]])
    with caplog.at_level(logging.INFO, "scadroit"):
        assert fit(one, cells).shape == (1, 3)
    assert "single mixture" in caplog.text
    assert toy.error(one) < 0.03


def test_cells_or_rna():
    means = toy.profiles(["large", "small"], sizes=[4, 1])
    cells, mixed = reference(toy.cells(means)), toy.mixtures(means, [[0.5, 0.5]])
    for fractions, expected in {"cells": [0.5, 0.5], "rna": [0.8, 0.2]}.items():
        np.testing.assert_allclose(fit(mixed, cells, fractions=fractions), [expected], atol=0.02)
        assert mixed.uns["proportions"]["params"]["fractions"] == fractions


def test_rows_sum_to_one_at_any_depth(cells, bulk):
    deep = bulk.copy()
    deep.X = deep.X * 10
    results = fit(bulk, cells), fit(deep, cells)
    for result in results:
        assert (result >= 0).all(axis=None)
        np.testing.assert_allclose(result.sum(axis=1), 1)
    np.testing.assert_allclose(*results, atol=0.005)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.parametrize("labels", [["NK/T", "CD4+ T", "γδ T", "", None, "A/B", "A_B"], [1, 2, np.nan, 10]], ids=str)
def test_awkward_labels_save(tmp_path, labels, kind):
    means = toy.profiles([f"t{k}" for k in range(len(labels))])
    cells, mixed = toy.cells(means, n_per_type=20), toy.mixtures(means)
    cells.obs["cell_type"] = pd.Series(np.repeat(np.array(labels, object), 20), cells.obs_names).infer_objects()
    with warnings.catch_warnings(record=True, action="always") as said:
        cells = reference(cells)
    result = fit(mixed, toy.reopened(cells, tmp_path, kind))
    assert result.shape[1] == len(labels) - 1
    pd.testing.assert_frame_equal(toy.reopened(mixed, tmp_path, kind).obsm["proportions"], result)
    if "A/B" in labels:
        assert "'A/B' as 'A_B_2'" in str(said[0].message)
    else:
        assert list(result) == ["1", "2", "10"]
