import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import toy
from sources import uneven_donors

import scadroit as sa
from scadroit._methods import METHODS


def validate(cells, **arguments):
    return sa.tl.cross_validate(cells, "cell_type", **{"sample_key": "donor", "methods": "nnls"} | arguments)


def test_every_method_is_ranked_and_the_cells_stay_unchanged(tmp_path):
    cells = uneven_donors(toy.cells())
    before = toy.snapshot(cells)
    table, held = validate(cells, methods=None, return_estimates=True)
    assert toy.snapshot(cells) == before
    overall = table[table["cell_type"] == "overall"].set_index("method")
    assert set(overall.index) == set(METHODS)
    assert overall["rmse"].is_monotonic_increasing
    assert overall.loc["nnls", "rmse"] < 0.02
    assert held.obs["fold"].value_counts().to_dict() == {"d0": 20, "d1": 20, "d2": 20}
    scores = sa.metrics.evaluate(toy.reopened(held, tmp_path), key="adroit")
    np.testing.assert_allclose(overall.loc["adroit", scores.index].astype(float), scores)


def test_the_held_out_donor_is_not_in_the_reference():
    cells = toy.cells()
    swapped = (cells.obs["donor"] == "d0") & (cells.obs["cell_type"] != "C")
    cells.obs.loc[swapped, "cell_type"] = cells.obs.loc[swapped, "cell_type"].map({"A": "B", "B": "A"}).astype(str)
    _, held = validate(cells, return_estimates=True)
    fold = held[held.obs["fold"] == "d0"]
    np.testing.assert_allclose(fold.obsm["nnls"][["B", "A", "C"]], fold.obsm["truth"], atol=0.06)


def test_look_alike_types_are_named():
    means = toy.profiles("ABCD")
    means.loc["D"] = means.loc["B"]
    table = validate(toy.cells(means)).set_index("cell_type")
    assert table["confused_with"].dropna().to_dict() == {"B": "D", "D": "B"}


def test_a_type_of_one_donor_is_not_scored_in_that_fold():
    cells = toy.cells()
    mask = (cells.obs["cell_type"] != "C") | (cells.obs["donor"] == "d0")
    scores = validate(cells, mask_obs=mask).set_index("cell_type").loc["C"]
    assert (scores["n_present"], scores["n_absent"]) == (0, 40)
    assert "one donor" in scores["note"]


def test_donor_compositions_stay_near_the_donors_own():
    _, held = validate(toy.cells()[75:], compositions="donor", max_folds=2, return_estimates=True)
    assert held.obs["fold"].nunique() == 2
    np.testing.assert_allclose(held.obsm["truth"].mean(), np.array([15, 90, 90]) / 195, atol=0.06)


@pytest.mark.parametrize("form", ["backed", "backed dense", "lazy", "dask", "raw"])
def test_any_storage_gives_the_same_table(form, tmp_path):
    cells = toy.cells()
    expected = validate(cells, max_folds=1)
    if form in {"backed dense", "dask"}:
        cells.X = da.from_array(cells.X.toarray(), (100, -1)) if form == "dask" else cells.X.toarray()
    if form == "raw":
        cells.raw = cells
        cells = cells[:, :5]
    elif form != "dask":
        cells.write_h5ad(path := tmp_path / "cells.h5ad")
        cells = ad.experimental.read_lazy(path) if form == "lazy" else ad.read_h5ad(path, backed="r")
    pd.testing.assert_frame_equal(validate(cells, max_folds=1, use_raw=form == "raw"), expected)


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="must name some of"):
        validate(toy.cells(), methods=["music"])
    with pytest.raises(ValueError, match="leave out sample_key"):
        validate(toy.cells(), sample_key="cell_type")


def test_one_donor_is_split_and_cohort_methods_do_not_apply():
    table, held = validate(toy.cells(), sample_key=None, methods=["cscd", "nnls", "bisque"], return_estimates=True)
    overall = table[table["cell_type"] == "overall"].set_index("method")
    assert overall["rmse"].lt(0.02).to_dict() == {"nnls": True, "cscd": False, "bisque": False}
    assert overall.loc[["cscd", "bisque"], "note"].str.match("not applicable: .*two donors").all()
    assert overall.index[0] == "nnls"
    assert held.obs["fold"].nunique() == 3
    assert set(held.obsm) == {"truth", "nnls"}


def test_a_donor_with_larger_cells_of_one_type_is_no_confusion():
    cells = toy.cells()
    cells.X = (
        cells.X.toarray() * np.where((cells.obs["donor"] == "d0") & (cells.obs["cell_type"] == "A"), 4, 1)[:, None]
    )
    table = validate(cells)
    assert table["rmse"][0] > 0.1
    assert table["confusion"].max() < 0.03


def test_mixtures_without_an_estimate_are_counted():
    table, held = validate(toy.cells(), n_cells=2, capture=5e-4, return_estimates=True)
    n_failed = held.obsm["nnls"].isna().all(axis=1).sum()
    assert table["note"][0] == f"{n_failed} of 60 mixtures got no estimate"
