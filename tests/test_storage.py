import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import toy

import scadroit as sa

each_format = pytest.mark.parametrize("kind", ["h5ad", "zarr"])


def proportions(mixed, reference=None, **arguments):
    return sa.tl.deconvolve(mixed, reference, copy=True, **arguments).obsm["proportions"]


@each_format
@pytest.mark.parametrize("form", ["cells", "reference", "raw"])
def test_a_saved_reference_gives_the_same_result(cells, bulk, tmp_path, kind, form):
    expected = proportions(bulk, cells)
    if form == "raw":
        cells.raw = cells
        cells = cells[:, :50].copy()
        sa.tl.adroit_reference(cells, "cell_type", sample_key="donor", use_raw=True)
        assert not cells.varm
    saved = toy.reopened(sa.get.reference(cells) if form == "reference" else cells, tmp_path, kind)
    assert saved.uns["adroit"]["format_version"] == 2
    pd.testing.assert_frame_equal(proportions(bulk, saved), expected)
    pd.testing.assert_frame_equal(proportions(bulk, tmp_path / f"saved.{kind}"), expected)


@each_format
def test_an_attached_reference_survives_saving_and_subsetting(cells, bulk, tmp_path, kind, capsys):
    expected = proportions(bulk[:, ::2], cells)
    sa.pp.match_genes(bulk, cells)
    assert "300 genes are shared" in capsys.readouterr().out
    pd.testing.assert_frame_equal(proportions(toy.reopened(bulk, tmp_path, kind)[:, ::2]), expected)


@each_format
def test_results_save_and_reopen(cells, bulk, tmp_path, kind):
    sa.tl.deconvolve(bulk, cells)
    saved = toy.reopened(bulk, tmp_path, kind)
    pd.testing.assert_frame_equal(saved.obsm["proportions"], bulk.obsm["proportions"])
    table = toy.reopened(sa.get.proportions(saved), tmp_path, kind)
    pd.testing.assert_frame_equal(table.to_df(), bulk.obsm["proportions"])
    assert list(table.var["color"]) == ["#1f77b4", "#ff7f0e", "#279e68"]


@pytest.mark.parametrize("labels_in", ["modality", "global"])
def test_mudata_finds_its_reference_and_saves(cells, bulk, tmp_path, labels_in):
    expected = proportions(bulk, cells)
    mdata = md.MuData({"bulk": bulk, "sc": toy.cells()})
    if labels_in == "global":
        mdata.obs["cell_type"] = mdata["sc"].obs.pop("cell_type")
    sa.tl.adroit_reference(mdata, "cell_type", sample_key="donor", mod="sc")
    sa.tl.deconvolve(mdata, mod="bulk")
    mdata.write_h5mu(tmp_path / "both.h5mu")
    saved = md.read_h5mu(tmp_path / "both.h5mu")
    pd.testing.assert_frame_equal(sa.get.proportions(saved).to_df(), expected)
    pd.testing.assert_frame_equal(proportions(bulk, tmp_path / "both.h5mu"), expected)
    assert sa.get.reference(saved).shape == (0, toy.N_GENES)


def test_references_and_results_sit_side_by_side(cells, bulk):
    cells.obs["coarse"] = np.where(cells.obs["cell_type"] == "C", "C", "AB")
    sa.tl.adroit_reference(cells, "coarse", key_added="coarse")
    sa.tl.deconvolve(bulk, cells)
    sa.tl.deconvolve(bulk, cells, reference_key="coarse", key_added="broad")
    assert list(sa.get.proportions(bulk).var_names) == ["A", "B", "C"]
    assert list(sa.get.proportions(bulk, key="broad").var_names) == ["AB", "C"]


def test_a_reference_follows_a_subset_of_genes(cells, bulk):
    order = np.random.default_rng(0).permutation(toy.N_GENES)
    np.testing.assert_allclose(proportions(bulk, cells[:, order]), proportions(bulk, cells), atol=1e-6)


def test_the_users_colours_are_kept(bulk):
    cells = toy.cells()
    cells.uns["cell_type_colors"] = ["#111111", "#222222", "#333333"]
    sa.tl.adroit_reference(cells, "cell_type", mask_obs=cells.obs["cell_type"] != "A")
    sa.tl.deconvolve(bulk, cells)
    assert sa.get.proportions(bulk).var["color"].to_dict() == {"B": "#222222", "C": "#333333"}


def test_a_later_format_is_refused(cells, bulk):
    cells.uns["adroit"]["format_version"] += 1
    with pytest.raises(ValueError, match="Upgrade scadroit"):
        sa.tl.deconvolve(bulk, cells)


def test_a_reference_lost_in_concat_is_named(cells, bulk):
    with pytest.raises(ValueError, match="concat"):
        sa.tl.deconvolve(bulk, ad.concat([cells[:100], cells[100:]], uns_merge="first"))


def relabelled(cells):
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({"A": "B", "B": "A"})
    return cells


def one_corrected(cells):
    cells.obs.loc["cell7", "cell_type"] = "C"
    return cells


@pytest.mark.parametrize("change", [relabelled, one_corrected, lambda cells: cells[5:].copy()])
def test_a_reference_that_no_longer_fits_its_cells_is_refused(cells, bulk, tmp_path, change):
    expected, changed = proportions(bulk, cells), change(cells)
    changed.write_h5ad(tmp_path / "cells.h5ad")
    for source in (changed, tmp_path / "cells.h5ad"):
        with pytest.raises(ValueError, match="since the reference 'adroit' was made"):
            proportions(bulk, source)
    pd.testing.assert_frame_equal(proportions(bulk, changed[:0]), expected)


def test_harmless_changes_leave_a_reference_in_use(bulk):
    cells, used = toy.cells(), np.arange(270) % 10 > 0
    sa.tl.adroit_reference(cells, "cell_type", mask_obs=used)
    renamed, expected = cells.copy(), proportions(bulk, cells)
    renamed.obs_names, renamed.obs["cell_type"] = "x" + cells.obs_names, cells.obs["cell_type"].astype(str).to_numpy()
    for source in (renamed, cells[::-1], cells[used]):
        pd.testing.assert_frame_equal(proportions(bulk, source), expected)


@pytest.mark.parametrize(
    ("slot", "name"), [("obsm", "mine"), ("obsm", "mine_upper"), ("obs", "mine_fit"), ("varm", "mine_weights")]
)
def test_key_added_spares_the_users_own_entries(cells, bulk, slot, name):
    getattr(bulk, slot)[name] = np.arange(bulk.n_vars if slot == "varm" else bulk.n_obs)
    before = toy.snapshot(bulk)
    with pytest.raises(ValueError, match=rf"\.{slot}\['{name}'\] already holds something else"):
        sa.tl.deconvolve(bulk, cells, key_added="mine")
    assert toy.snapshot(bulk) == before


def test_a_references_key_spares_them_too(cells):
    cells.var["hvg_selected"] = True
    with pytest.raises(ValueError, match=r"\.var\['hvg_selected'\] already holds"):
        sa.tl.adroit_reference(cells, "cell_type", key_added="hvg")


def test_a_result_that_lost_its_record_in_a_join_can_be_fitted_again(cells, bulk):
    sa.tl.deconvolve(bulk, cells)
    pd.testing.assert_frame_equal(proportions(ad.concat([bulk[:6], bulk[6:]]), cells), bulk.obsm["proportions"])


def test_the_path_of_a_spatialdata_store_is_a_reference(cells, bulk, tmp_path):
    from spatialdata import SpatialData
    from spatialdata.models import TableModel

    SpatialData(tables={"cells": TableModel.parse(cells.copy())}).write(tmp_path / "atlas.zarr")
    pd.testing.assert_frame_equal(proportions(bulk, tmp_path / "atlas.zarr"), proportions(bulk, cells))
