"""How far estimates lie from the truth. Both are arrays of one shape, with NaN in both where nothing is compared."""

import numpy as np
import pandas as pd

DETECTION_THRESHOLD = 0.005  # the AdRoit paper's
_MAX_FACTOR = 3


def score_columns(estimate: np.ndarray, truth: np.ndarray, threshold: float) -> pd.DataFrame:
    """Give a row of scores for each column. A score that is undefined there is NaN."""
    n, ranks = (~np.isnan(truth)).sum(axis=0), _ranks(estimate)
    present, absent, detected = truth > 0, truth == 0, estimate > threshold
    n_present, n_absent = present.sum(axis=0), absent.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mse = np.nansum((estimate - truth) ** 2, axis=0) / n
        pairs_in_order = np.sum(ranks, axis=0, where=present) - n_present * (n_present + 1) / 2
        return pd.DataFrame(
            {
                "mae": np.nansum(abs(estimate - truth), axis=0) / n,
                "mse": mse,
                "rmse": np.sqrt(mse),
                "pearson": _correlation(estimate, truth),
                "spearman": _correlation(ranks, _ranks(truth)),
                "jensen_shannon": _jensen_shannon(estimate, truth),
                "auc": pairs_in_order / (n_present * n_absent),
                "detection_rate": (detected & present).sum(axis=0) / n_present,
                "false_positive_rate": (detected & absent).sum(axis=0) / n_absent,
                "n_present": n_present,
                "n_absent": n_absent,
            }
        )


def score_overall(estimate: np.ndarray, truth: np.ndarray, threshold: float) -> pd.DataFrame:
    """Give one row of scores over all entries. The Jensen-Shannon distance is the mean of the samples'."""
    scores = score_columns(estimate.reshape(-1, 1), truth.reshape(-1, 1), threshold)
    return scores.assign(jensen_shannon=pd.Series(_jensen_shannon(estimate.T, truth.T)).mean())


def swapped_shares(estimate: np.ndarray, truth: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Give, for each pair of types, the share of their cells that was given to the other of the two.

    What a sample lacks of one type is spread over the types that it has too much of, in proportion to their excess.
    """
    estimate, truth = np.nan_to_num(estimate), np.nan_to_num(truth)
    error = np.empty_like(estimate)
    for fold in np.unique(folds):
        error[folds == fold] = _rescaled(estimate[folds == fold], truth[folds == fold]) - truth[folds == fold]
    lack, excess = np.maximum(-error, 0), np.maximum(error, 0)
    flow = lack.T @ (excess / np.maximum(excess.sum(axis=1, keepdims=True), 1e-300))
    totals = truth.sum(axis=0)
    return (flow + flow.T) / np.maximum(totals[:, None] + totals, 1e-300)


def _rescaled(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Undo one factor for each type: a donor whose cells of a type hold more RNA does not make types look alike."""
    factors, rescaled = np.ones(estimate.shape[1]), estimate
    for _ in range(20):
        ratios = np.divide(
            truth.sum(axis=0),
            rescaled.sum(axis=0),
            out=np.ones(len(factors)),
            where=truth.any(axis=0) & rescaled.any(axis=0),
        )
        factors = np.clip(factors * ratios, 1 / _MAX_FACTOR, _MAX_FACTOR)
        rescaled = estimate * factors / np.maximum(estimate @ factors, 1e-300)[:, None]
    return rescaled


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).rank().to_numpy()


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.stats import pearsonr

    varies = (np.fmax.reduce(a) > np.fmin.reduce(a)) & (np.fmax.reduce(b) > np.fmin.reduce(b))
    correlation = np.full(len(varies), np.nan)
    if varies.any():  # a gap that is set to the mean adds nothing
        a, b = (np.nan_to_num(values - np.nanmean(values, axis=0)) for values in (a[:, varies], b[:, varies]))
        correlation[varies] = pearsonr(a, b).statistic
    return correlation


def _jensen_shannon(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import jensenshannon

    a, b = np.nan_to_num(a), np.nan_to_num(b)
    with np.errstate(invalid="ignore"):  # nearly equal columns can round to the root of a negative number
        return np.where(a.any(axis=0) & b.any(axis=0), np.nan_to_num(jensenshannon(a, b, base=2)), np.nan)
