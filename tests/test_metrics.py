import mudata as md
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import jensenshannon

import scadroit as sa


def tables(seed=0, n_rows=15):
    """Estimates and truth, both with zeros and so with ties."""
    rng = np.random.default_rng(seed)
    truth = rng.dirichlet(np.ones(5), n_rows) * ((np.arange(n_rows)[:, None] + np.arange(5)) % 3 > 0)
    found = np.maximum(truth + rng.normal(0, 0.1, truth.shape), 0) + 0.01 * (truth == truth.max(axis=1, keepdims=True))
    names = [f"s{i}" for i in range(n_rows)]
    return [pd.DataFrame(x / x.sum(axis=1, keepdims=True), names, list("ABCDE")) for x in (found, truth)]


def slow_scores(found, truth):
    present, absent = found[truth > 0], found[truth == 0]
    return {
        "mae": np.mean(abs(found - truth)),
        "mse": np.mean((found - truth) ** 2),
        "rmse": np.linalg.norm(found - truth) / np.sqrt(len(found)),
        "pearson": stats.pearsonr(found, truth).statistic,
        "spearman": stats.spearmanr(found, truth).statistic,
        "jensen_shannon": jensenshannon(found, truth, base=2),
        "auc": np.mean([(a > b) + (a == b) / 2 for a in present for b in absent]),
        "detection_rate": np.mean(present > 0.005),
        "false_positive_rate": np.mean(absent > 0.005),
        "n_present": len(present),
        "n_absent": len(absent),
    }


@given(st.integers(0, 10**6))
def test_scores_match_a_slow_calculation(seed):
    found, truth = tables(seed)
    assert sa.metrics.evaluate(found, truth, by="cell_type").loc["B"].to_dict() == pytest.approx(
        slow_scores(found["B"].to_numpy(), truth["B"].to_numpy())
    )
    assert sa.metrics.evaluate(found, truth, by="sample").loc["s3"].to_dict() == pytest.approx(
        slow_scores(found.loc["s3"].to_numpy(), truth.loc["s3"].to_numpy())
    )
    overall = slow_scores(found.to_numpy().ravel(), truth.to_numpy().ravel())
    overall["jensen_shannon"] = jensenshannon(found, truth, base=2, axis=1).mean()
    assert sa.metrics.evaluate(found, truth).to_dict() == pytest.approx(overall)


def test_the_roc_curve_has_the_area_of_the_auc():
    found, truth = tables()
    curve = sa.metrics.roc_curve(found, truth)
    assert curve.iloc[[0, -1], 1:].to_numpy().tolist() == [[0, 0], [1, 1]]
    area = np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])
    assert area == pytest.approx(sa.metrics.evaluate(found, truth)["auc"])
    with pytest.raises(ValueError, match="present and absent"):
        sa.metrics.roc_curve(found, truth * 0 + 0.2)


def test_rows_and_types_are_matched_by_name():
    found, truth = tables()
    expected = sa.metrics.evaluate(found.iloc[:10], truth.iloc[:10])
    pd.testing.assert_series_equal(sa.metrics.evaluate(found, truth.iloc[9::-1, ::-1]), expected)
    pd.testing.assert_series_equal(sa.metrics.evaluate(found.to_numpy()[:10], truth.iloc[:10]), expected)


def test_types_that_one_side_lacks():
    found = pd.DataFrame({"A": [0.5, 0.5], "B": [0.3, 0.3], "C": [0.2, 0.2]})
    _, truth = sa.metrics.align(found, pd.DataFrame({"A": [0.6, 0.6], "B": [0.4, 0.1]}))
    np.testing.assert_array_equal(truth["C"], [0, np.nan])  # absent where the rest sums to 1, else not measured
    with pytest.warns(UserWarning, match="lack 'D'"):
        estimate, _ = sa.metrics.align(found, pd.DataFrame({"A": [0.6, 0.6], "D": [0.4, 0.4]}))
    assert estimate["D"].tolist() == [0, 0]
    merged = sa.metrics.evaluate(found, pd.DataFrame({"A": [0.5] * 2, "T": [0.5] * 2}), groups={"T": ["B", "C"]})
    assert merged["mae"] == pytest.approx(0)


def test_rows_without_an_estimate_are_left_out_with_a_warning():
    found, truth = tables()
    expected = sa.metrics.evaluate(found.iloc[1:], truth)
    found.iloc[0] = np.nan
    with pytest.warns(UserWarning, match="1 of 15 rows"):
        pd.testing.assert_series_equal(sa.metrics.evaluate(found, truth), expected)


@pytest.mark.filterwarnings("error")
def test_undefined_scores_are_nan():
    found, truth = tables()
    scores = sa.metrics.evaluate(found * 0 + 0.2, truth.assign(A=0.0), by="type")
    assert scores["pearson"].isna().all()
    assert scores.loc["A", ["auc", "detection_rate", "jensen_shannon"]].isna().all()


@pytest.mark.filterwarnings("ignore:Some labels")
def test_a_stored_result_is_scored_under_its_original_labels():
    means = toy.profiles(("NK/T", "B", "C"))
    cells, bulk = toy.cells(means), toy.mixtures(means)
    sa.tl.adroit_reference(cells, "cell_type")
    sa.tl.deconvolve(bulk, cells, method="nnls", key_added="mine")
    scores = sa.metrics.evaluate(md.MuData({"bulk": bulk, "sc": cells}), key="mine")
    assert scores["mae"] == pytest.approx(abs(bulk.obsm["mine"].to_numpy() - bulk.obsm["truth"].to_numpy()).mean())
    with pytest.raises(KeyError, match="no known composition"):
        sa.metrics.evaluate(bulk, "flow", key="mine")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda truth: truth * 100, "percentages"),
        (lambda truth: truth.T, "share no name"),
        (lambda truth: truth.rename(columns=str.lower), "share no cell type"),
        (lambda truth: truth.reset_index(), "only numbers"),
        (lambda truth: truth * np.nan, "No sample"),
    ],
)
def test_a_truth_that_cannot_be_compared_is_refused(spoil, message):
    found, truth = tables()
    with pytest.raises(ValueError, match=message):
        sa.metrics.evaluate(found, spoil(truth))
