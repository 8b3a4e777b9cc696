import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import scadroit as sa


def traceable():
    """Cells with a gene each, so that a mixture's counts show which cells went into it."""
    obs = toy.cells(toy.profiles("ABCDE"), n_per_type=36).obs
    return ad.AnnData(np.eye(len(obs), dtype=np.float32), obs)


CELLS = traceable()


def by(column, mixed):
    return mixed.X @ pd.get_dummies(CELLS.obs[column], dtype=float).to_numpy()


def test_each_donor_is_summed():
    cells = toy.cells()[7:]
    bulk = sa.sim.pseudobulk(cells, "cell_type", sample_key="donor")
    np.testing.assert_array_equal(bulk.to_df(), cells.to_df().groupby(cells.obs["donor"]).sum())
    np.testing.assert_allclose(
        bulk.obsm["truth"], pd.crosstab(cells.obs["donor"], cells.obs["cell_type"], normalize="index")
    )
    assert list(bulk.obs_names) == list(bulk.obs["donor"]) == ["d0", "d1", "d2"]


@given(st.integers(1, 5), st.integers(5, 200), st.integers(0, 1000))
def test_the_truth_counts_the_cells_that_were_drawn(n_types, n_cells, seed):
    bulk = sa.sim.pseudobulk(
        CELLS, "cell_type", sample_key="donor", n_samples=6, n_types=n_types, n_cells=n_cells, rng=seed
    )
    np.testing.assert_allclose(by("cell_type", bulk), bulk.obsm["truth"] * n_cells)
    assert ((bulk.obsm["truth"] > 0).sum(axis=1) == n_types).all()
    np.testing.assert_array_equal(by("donor", bulk), pd.get_dummies(bulk.obs["donor"]) * n_cells)


def test_given_proportions_are_met_by_donors_that_have_the_types():
    keep = ((CELLS.obs["donor"] != "d1") | (CELLS.obs["cell_type"] != "A")).to_numpy()
    wanted = pd.DataFrame({"C": [0.7, 0.1], "A": [0.3, 0.9]})
    bulk = sa.sim.pseudobulk(CELLS, "cell_type", sample_key="donor", proportions=wanted, n_samples=4, mask_obs=keep)
    np.testing.assert_allclose(bulk.obsm["truth"][["C", "A"]], pd.concat([wanted] * 2))
    assert set(bulk.obs["donor"]) == {"d0", "d2"}


def test_weighted_spots_follow_the_paper():
    mixed = sa.sim.spots(CELLS, "cell_type", scheme="weighted", proportions={"A": 0.01, "D": 0.99}, n_spots=500)
    weights = mixed.X.toarray()
    for name, share in [("A", 0.01), ("D", 0.99)]:
        of_type = weights[:, CELLS.obs["cell_type"] == name]
        assert (np.isclose(of_type, share).sum(axis=1) == 10).all()
        np.testing.assert_allclose((of_type > 0).mean(axis=0), 10 / 36, atol=0.07)
    np.testing.assert_allclose(by("cell_type", mixed), 10 * mixed.obsm["truth"], rtol=1e-6)


def test_whole_cell_spots_are_thinned_and_meet_rare_shares_on_average():
    cells, arguments = toy.cells(), {"proportions": {"A": 0.02, "B": 0.98}, "n_cells": (3, 12)}
    whole = sa.sim.spots(cells, "cell_type", capture=1, **arguments)
    thinned = sa.sim.spots(cells, "cell_type", capture=0.1, **arguments)
    assert (whole.X - thinned.X).min() == 0
    assert thinned.X.sum() / whole.X.sum() == pytest.approx(0.1, rel=0.01)
    assert set(whole.obs["n_cells"]) == set(range(3, 13))
    assert whole.obsm["truth"]["A"].mean() == pytest.approx(0.02, abs=0.005)


@pytest.mark.parametrize("form", ["dense", "csc", "backed", "dask", "mudata", "layer"])
def test_a_seed_gives_the_same_spots_from_any_storage(form, tmp_path):
    cells, arguments = toy.cells(), {}
    expected = sa.sim.spots(cells, "cell_type", n_spots=30, rng=3)
    if form == "backed":
        cells.write_h5ad(tmp_path / "cells.h5ad")
        cells = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    elif form == "mudata":
        cells = md.MuData({"sc": cells, "bulk": toy.mixtures()})
    elif form == "layer":
        cells.layers["counts"], cells.X, arguments = cells.X, cells.X.log1p(), {"layer": "counts"}
    else:
        dense = cells.X.toarray()
        cells.X = {"dense": dense, "csc": cells.X.tocsc(), "dask": da.from_array(dense, (50, -1))}[form]
    found = toy.reopened(sa.sim.spots(cells, "cell_type", n_spots=30, rng=3, **arguments), tmp_path)
    assert (found.X != expected.X).nnz == 0
    pd.testing.assert_frame_equal(found.obsm["truth"], expected.obsm["truth"])
    assert (sa.sim.spots(cells, "cell_type", n_spots=30, rng=4, **arguments).X != expected.X).nnz > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_types": 6}, "5 cell types"),
        ({"n_types": 4, "n_cells": 3}, "3 cells"),
        ({"n_samples": 0}, "positive integer"),
        ({"n_cells": (9, 3)}, "no range"),
        ({"capture": 30}, "no share"),
        ({"proportions": {"Z": 1}}, "unknown cell types"),
        ({"proportions": {"A": -1, "B": 2}}, "at least 0"),
        ({"proportions": {"A": 1}, "n_types": 1}, "Leave out n_types"),
    ],
)
def test_impossible_requests_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sa.sim.pseudobulk(CELLS, "cell_type", **arguments)


def test_logged_values_are_refused():
    cells = toy.cells()
    cells.layers["counts"], cells.X = cells.X, cells.X.log1p()
    with pytest.raises(ValueError, match="layer='counts'"):
        sa.sim.pseudobulk(cells, "cell_type")
