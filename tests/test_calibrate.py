import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy

import scadroit as sa


@pytest.fixture
def biased(cells):
    """Mixtures whose type A has three times the RNA that the reference shows."""
    mixed = toy.mixtures(toy.profiles(sizes=[3, 1, 1]), 20)
    sa.tl.deconvolve(mixed, cells)
    assert toy.error(mixed) > 0.2
    return mixed


def calibrated(mixed, known, **options):
    return sa.tl.calibrate(mixed, known, copy=True, **options)


@pytest.mark.parametrize("form", ["fractions", "percent", "shuffled", "gaps", "one type", "grouped"])
def test_three_known_samples_correct_the_cohort(biased, form):
    known, groups = biased.obsm["truth"].iloc[[4, 9, 15]], None
    if form == "grouped":
        known, groups = pd.DataFrame({"A": known["A"], "rest": known["B"] + known["C"]}), {"rest": ["B", "C"]}
    forms = {
        "percent": lambda: known * 100,
        "shuffled": lambda: known.iloc[::-1, ::-1],
        "one type": lambda: known[["A"]],
    }
    forms["gaps"] = lambda: known.mask(np.eye(3, dtype=bool) & [False, True, True])
    result = calibrated(biased, forms.get(form, lambda: known)(), groups=groups)
    assert toy.error(result) < 0.04
    np.testing.assert_allclose(result.obsm["proportions"].sum(axis=1), 1)


def test_types_that_were_not_measured_keep_their_share(biased):
    result = calibrated(biased, biased.obsm["truth"].iloc[:4, :2])
    assert result.obsm["proportions"]["C"].iloc[:4].mean() == pytest.approx(
        biased.obsm["proportions"]["C"].iloc[:4].mean(), abs=0.03
    )


def test_calibrating_twice_starts_from_the_fit_and_saves(biased, tmp_path):
    truth, fitted = biased.obsm["truth"], biased.obsm["proportions"]
    expected = calibrated(biased, truth.iloc[:3]).obsm["proportions"]
    sa.tl.intervals(biased)
    sa.tl.calibrate(biased, 1 - truth.iloc[5:8])
    assert "proportions_lower" not in biased.obsm
    for kind in ("h5ad", "zarr"):
        again = calibrated(toy.reopened(biased, tmp_path, kind), truth.iloc[:3])
        pd.testing.assert_frame_equal(again.obsm["proportions"], expected)
        pd.testing.assert_frame_equal(again.obsm["proportions_uncalibrated"], fitted)


def test_intervals_follow_the_calibration(biased):
    result = sa.tl.intervals(calibrated(biased, biased.obsm["truth"].iloc[:3]), copy=True)
    lower, upper, truth = (result.obsm[name] for name in ("proportions_lower", "proportions_upper", "truth"))
    assert ((lower <= truth) & (truth <= upper)).all(axis=None)
    sa.tl.intervals(biased)
    assert (upper - lower).mean(axis=None) < (biased.obsm["proportions_upper"] - biased.obsm["proportions_lower"]).mean(
        axis=None
    )


def test_a_sheet_is_read_as_people_keep_it(biased, tmp_path):
    known = biased.obsm["truth"].iloc[:3]
    expected = calibrated(biased, known).obsm["proportions"]
    sheet = pd.concat([known, known.iloc[:1].set_axis(["not sequenced"])]).set_axis([" A", "b", "C "], axis=1)
    sheet.rename(index=str.upper).rename_axis("sample").to_csv(tmp_path / "flow.csv", sep=";")
    for source in (sheet, tmp_path / "flow.csv"):
        with pytest.warns(UserWarning, match="(?i)'not sequenced' of known are not in"):
            np.testing.assert_allclose(calibrated(biased, source).obsm["proportions"], expected)


def test_joined_results_are_calibrated_from_their_own_fits(biased):
    known = biased.obsm["truth"].iloc[:3]
    parts = [calibrated(biased[:6].copy(), known), biased[6:]]
    joined = ad.concat(parts, join="outer", merge="same", uns_merge="same")
    pd.testing.assert_frame_equal(*(calibrated(mixed, known).obsm["proportions"] for mixed in (joined, biased)))


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_a_view_is_calibrated_without_its_parent(biased):
    before, view = toy.snapshot(biased), biased[:10]
    sa.tl.calibrate(view, biased.obsm["truth"].iloc[:3])
    assert toy.error(view) < 0.04
    assert toy.snapshot(biased) == before
    assert "calibration" not in biased.uns["proportions"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda known: known.T, "transposed"),
        (lambda known: known.reset_index(drop=True), "not in .obs_names"),
        (lambda known: known.add_prefix("x"), "No column of known"),
        (lambda known: -known, "non-negative"),
        (lambda known: known.astype(str) + "%", "non-negative numbers"),
        (lambda known: known[["A"]] * 100, "Divide percentages"),
        (lambda known: pd.concat([known, known]), "twice"),
        (lambda known: known.iloc[:0], "No sample"),
    ],
)
def test_bad_tables_are_named_and_change_nothing(biased, change, message):
    before = toy.snapshot(biased)
    with pytest.raises(ValueError, match=message):
        sa.tl.calibrate(biased, change(biased.obsm["truth"].iloc[:3]))
    assert toy.snapshot(biased) == before


def test_cell_counts_are_whole_and_add_up(bulk):
    bulk = bulk[:4].copy()
    shares = [[0.5, 0.3, 0.2], [0.34, 0.33, 0.33], [np.nan] * 3, [1, 0, 0]]
    bulk.obsm["proportions"], bulk.obs["nuclei"] = pd.DataFrame(shares, bulk.obs_names, toy.TYPES), [7, 1, 5, 0]
    np.testing.assert_array_equal(sa.get.cell_counts(bulk, "nuclei"), [[4, 2, 1], [1, 0, 0], [np.nan] * 3, [0, 0, 0]])
    np.testing.assert_allclose(sa.get.cell_counts(bulk, bulk.obs["nuclei"][::-1], whole=False).iloc[0], [3.5, 2.1, 1.4])


def test_fractions_of_rna_count_no_cells(cells, bulk):
    sa.tl.deconvolve(bulk, cells, fractions="rna")
    with pytest.raises(ValueError, match="fractions='cells'"):
        sa.get.cell_counts(bulk, np.ones(bulk.n_obs))
