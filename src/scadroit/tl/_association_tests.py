"""Tests of shares, samples by types, against covariates. Each gives a table with a row for each type and term."""

from typing import Literal

import numpy as np
import pandas as pd

type Alternative = Literal["two-sided", "less", "greater"]
type Scale = Literal["logit", "clr", "linear"]


def to_scale(shares: np.ndarray, scale: Scale, pseudocount: float) -> np.ndarray:
    """Give log-odds, centred log-ratios, or the shares as they are."""
    if scale == "linear":
        return shares
    logs = np.log(shares + pseudocount)
    return logs - (np.log(1 - shares + pseudocount) if scale == "logit" else logs.mean(axis=1, keepdims=True))


def regress(values: np.ndarray, design: np.ndarray, donors: np.ndarray, alternative: Alternative) -> pd.DataFrame:
    """Fit each column by least squares, every donor weighing the same.

    With one row for each donor, errors are those of ordinary least squares. Otherwise they come from leaving out one
    donor at a time, which unlike the sandwich estimate stays cautious when donors are few.
    """
    from scipy import stats
    from statsmodels.regression.linear_model import WLS

    rows_per_donor = np.bincount(donors)
    weights, norms = 1 / rows_per_donor[donors], np.linalg.norm(design, axis=0)
    fits = [WLS(column, design / norms, weights).fit() for column in values.T]
    effects = np.array([fit.params for fit in fits])
    if rows_per_donor.max() == 1:
        errors, degrees = np.array([fit.bse for fit in fits]), fits[0].df_resid
    else:
        errors, degrees = _jackknife_errors(values, design / norms, donors, weights), len(rows_per_donor) - 1
    effects, errors = (effects / norms).ravel(), (errors / norms).ravel()
    with np.errstate(invalid="ignore", divide="ignore"):
        t = effects / errors
    margin = stats.t.ppf(0.975, degrees) * errors
    tail = stats.t.sf({"two-sided": abs(t), "less": -t, "greater": t}[alternative], degrees)
    pvalue = 2 * tail if alternative == "two-sided" else tail
    return pd.DataFrame(
        {"effect": effects, "lower": effects - margin, "upper": effects + margin, "statistic": t, "pvalue": pvalue}
    )


def _jackknife_errors(values: np.ndarray, design: np.ndarray, donors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give standard errors, types by terms. A term that rests on a single donor has none."""
    blocks = np.split(np.argsort(donors, kind="stable"), np.bincount(donors).cumsum()[:-1])
    weighted = design * weights[:, None]
    grams = np.array([weighted[rows].T @ design[rows] for rows in blocks])
    products = np.array([weighted[rows].T @ values[rows] for rows in blocks])
    others = grams.sum(axis=0) - grams
    inverses = np.linalg.pinv(others, rtol=1e-11, hermitian=True)
    variances = (len(blocks) - 1) * (inverses @ (products.sum(axis=0) - products)).var(axis=0)
    estimable = (np.einsum("dab,dba->da", inverses, others) > 1 - 1e-4).all(axis=0)
    return np.where(estimable, np.sqrt(variances.T), np.nan)


def spearman(shares: np.ndarray, covariate: np.ndarray, alternative: Alternative) -> pd.DataFrame:
    """Give Spearman's correlation and its p-value."""
    from scipy import stats

    tests = [stats.spearmanr(covariate, column, alternative=alternative) for column in shares.T]
    rho, pvalue = np.reshape([(test.statistic, test.pvalue) for test in tests], (-1, 2)).T
    return pd.DataFrame({"effect": rho, "statistic": rho, "pvalue": pvalue})


def jonckheere(shares: np.ndarray, levels: np.ndarray, alternative: Alternative) -> pd.DataFrame:
    """Test for a trend over ordered groups.

    The Jonckheere-Terpstra statistic is a linear function of Kendall's score between group and value, so the two share
    their normal approximation and its correction for ties.
    """
    from scipy import stats

    rows, across_groups = [], _untied_pairs(levels)
    for column in shares.T:
        tau, pvalue = stats.kendalltau(levels, column, method="asymptotic", alternative=alternative)
        score = np.round(tau * np.sqrt(across_groups * _untied_pairs(column)))
        rows.append((tau, (across_groups + score) / 2, pvalue))
    return pd.DataFrame(rows, columns=["effect", "statistic", "pvalue"], dtype=np.float64)


def _untied_pairs(values: np.ndarray) -> float:
    return (len(values) ** 2 - float(np.sum(np.unique(values, return_counts=True)[1] ** 2))) / 2
