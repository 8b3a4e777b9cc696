import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
import toy

import scadroit as sa

NAMES = ("T/4", "T/8", "B", "C")
GROUPS = {"T cells": ["T/4", "T/8"]}


@pytest.fixture(scope="module")
def means():
    """The first two types can hardly be told apart."""
    means = toy.profiles(NAMES)
    means.iloc[1] = means.iloc[0] * np.random.default_rng(0).lognormal(0, 0.08, toy.N_GENES)
    return means


@pytest.fixture(scope="module")
def reference(means):
    cells = toy.cells(means)
    cells.obs["broad"] = cells.obs["cell_type"].map(lambda name: "T cells" if "/" in name else name)
    sa.tl.adroit_reference(cells, ["broad", "cell_type"], sample_key="donor")
    return cells


@pytest.fixture
def spots(means, reference):
    spots = toy.mixtures(means, 100, 2)
    sa.tl.deconvolve(spots, reference)
    return spots


def summed(table):
    return np.column_stack([table.iloc[:, :2].sum(axis=1), table.iloc[:, 2:]])


def test_fine_shares_add_up_by_groups_or_by_a_level(spots, tmp_path):
    fine = spots.obsm["proportions"].copy()
    del spots.obsm["truth"]  # whose labels cannot be saved
    sa.tl.merge_types(spots, GROUPS)
    assert list(spots.obsm["merged"]) == ["T cells", "B", "C"]
    np.testing.assert_allclose(spots.obsm["merged"], summed(fine), atol=1e-6)
    pd.testing.assert_frame_equal(spots.obsm["proportions"], fine)

    mdata = sa.tl.merge_types(md.MuData({"spots": toy.reopened(spots, tmp_path)}), "broad", key_added="b", copy=True)
    pd.testing.assert_frame_equal(mdata["spots"].obsm["b"], spots.obsm["merged"])
    sa.tl.merge_types(spots, {"lymphocytes": ["T cells", "B"]}, key="merged", key_added="again")
    sa.tl.intervals(spots, key="again")
    np.testing.assert_allclose(spots.obsm["again"]["lymphocytes"], 1 - fine["C"], atol=1e-6)


def test_the_errors_of_the_parts_cancel(spots):
    sa.tl.merge_types(spots, GROUPS)
    for key in ("proportions", "merged"):
        sa.tl.intervals(spots, key=key)
    fine, broad = (spots.obsm[f"{key}_upper"] - spots.obsm[f"{key}_lower"] for key in ("proportions", "merged"))
    assert broad["T cells"].mean() < 0.6 * summed(fine)[:, 0].mean()
    truth = summed(spots.obsm["truth"])
    assert ((spots.obsm["merged_lower"] <= truth) & (truth <= spots.obsm["merged_upper"])).mean(axis=None) > 0.9


def test_tests_calls_calibration_and_figures_work_on_the_sums(spots, means):
    spots.obs["group"], spots.obsm["spatial"] = np.arange(100) % 2, np.indices((10, 10)).reshape(2, -1).T
    sa.tl.merge_types(spots, GROUPS)
    types = ["T cells", "B", "C"]
    for test in (sa.tl.associate, sa.tl.differential_expression):
        assert set(test(spots, "~ group", key="merged")["cell_type"].dropna()) == set(types)
    profile = sa.tl.type_expression(spots, key="merged").to_df().loc["T cells"]
    assert np.corrcoef(profile, means.iloc[:2].mean())[0, 1] > 0.99
    assert list(sa.get.support(spots, key="merged").sort_index().index) == sorted(types)
    sa.tl.call_types(spots, key="merged")
    leading = spots.obsm["merged"].max(axis=1) > 0.7
    assert (spots.obs["merged_first"] == spots.obsm["merged"].idxmax(axis=1))[leading].all()
    legend = sa.pl.spatial_pie(spots, key="merged", show=False).get_legend()
    assert set(types) <= {text.get_text() for text in legend.get_texts()}
    plt.close("all")

    known = spots.obsm["merged"] * [2, 1, 1]
    known = known.div(known.sum(axis=1), axis=0)
    sa.tl.calibrate(spots, known[:30], key="merged")
    sa.tl.intervals(spots, key="merged")
    np.testing.assert_allclose(spots.obsm["merged"], known, atol=0.03)


def test_a_bare_table_can_be_merged(spots):
    sa.tl.merge_types(spots, {"other": ["B", "C"]}, key="truth")
    np.testing.assert_allclose(spots.obsm["merged"]["other"], spots.obsm["truth"][["B", "C"]].sum(axis=1))


@pytest.mark.parametrize(
    ("groups", "key_added", "message"),
    [
        ({"T": ["T/4", "T/9"]}, "merged", "unknown cell types"),
        ({"x": ["B", "C"], "y": ["C", "T/4"]}, "merged", "two groups"),
        ({"B": ["T/4", "T/8"]}, "merged", "both a group and a type"),
        ({"all": NAMES}, "merged", "every type"),
        ({"none": []}, "merged", "must name"),
        ("fine", "merged", "no level"),
        (GROUPS, "proportions", "overwrite"),
        (GROUPS, "truth", "something else"),
    ],
)
def test_bad_groups_are_refused(spots, groups, key_added, message):
    before = toy.snapshot(spots)
    with pytest.raises(ValueError, match=message):
        sa.tl.merge_types(spots, groups, key_added=key_added)
    assert toy.snapshot(spots) == before


def test_one_number_of_cells_stands_for_all_spots(spots):
    assert (sa.get.cell_counts(spots, 8).sum(axis=1) == 8).all()
    np.testing.assert_allclose(sa.get.cell_counts(spots, 2.5, whole=False), 2.5 * spots.obsm["proportions"], rtol=1e-6)
