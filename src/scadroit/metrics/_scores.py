from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from scadroit._docs import shared_docs
from scadroit._storage.results import DEFAULT_KEY
from scadroit.metrics._align import Estimates, Groups, Truth, align
from scadroit.metrics._measures import DETECTION_THRESHOLD, score_columns, score_overall


@shared_docs
def evaluate(
    data: Estimates,
    truth: Truth = "truth",
    *,
    by: Literal["overall", "cell_type", "type", "sample"] | None = "overall",
    threshold: float = DETECTION_THRESHOLD,
    groups: Groups | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
) -> pd.Series | pd.DataFrame:
    """Score estimated proportions against known ones.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to, or a table of samples by cell types.
    truth
        Key in `obsm`, or a table of known fractions. It is matched as in :func:`align`.
    by
        Score all entries together (`"overall"`), each `"cell_type"` (or `"type"`), or each `"sample"`.
    threshold
        A type counts as detected above this share.
    groups: {groups}
    key: {key}
    mod: {mod}

    Returns
    -------
    A Series of overall scores, or a DataFrame with a row for each type or sample. An undefined score is NaN.

    `mae`, `mse`, `rmse`
        Mean absolute error, mean squared error, and its root.
    `pearson`, `spearman`
        Correlations.
    `jensen_shannon`
        Distance in base 2, from 0 to 1. Overall, it is the mean over samples. For a type, it compares how the type is
        spread over the samples.
    `auc`
        The chance that a present type gets a larger share than an absent one.
    `detection_rate`, `false_positive_rate`
        How often a present type is detected, and how often an absent one is.
    `n_present`, `n_absent`
        Number of entries with a true share above 0, and of 0.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> bool(sa.metrics.evaluate(bulk, by="cell_type").loc["beta", "pearson"] > 0.9)
    True
    """
    if by not in {None, "overall", "cell_type", "type", "sample"}:
        raise ValueError(f"by={by!r} is unknown. Choose 'overall', 'cell_type' or 'sample'.")
    if not 0 <= threshold < 1:
        raise ValueError(f"threshold={threshold!r} is no share. Give a fraction from 0 to 1, such as 0.005.")
    estimate, known = align(data, truth, groups=groups, key=key, mod=mod)
    found, expected = estimate.to_numpy(), known.to_numpy()
    if by == "sample":
        return score_columns(found.T, expected.T, threshold).set_axis(estimate.index)
    if by in {"cell_type", "type"}:
        return score_columns(found, expected, threshold).set_axis(estimate.columns.rename("cell_type"))
    return score_overall(found, expected, threshold).iloc[0].rename("overall")


@shared_docs
def roc_curve(
    data: Estimates,
    truth: Truth = "truth",
    *,
    groups: Groups | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
) -> pd.DataFrame:
    """Trace how well the estimates tell present cell types from absent ones, over all samples and types.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to, or a table of samples by cell types.
    truth
        Key in `obsm`, or a table of known fractions. It is matched as in :func:`align`.
    groups
        Estimated types to add up for a column of the truth.
    key: {key}
    mod: {mod}

    Returns
    -------
    The `false_positive_rate` and `true_positive_rate` when shares of at least `threshold` count as detected, from
    (0, 0) to (1, 1). The area under this curve is the `auc` of :func:`evaluate`.

    Examples
    --------
    >>> import numpy as np
    >>> import scadroit as sa
    >>> sa.metrics.roc_curve(np.array([[0.9, 0.1]]), np.array([[1.0, 0.0]]))
       threshold  false_positive_rate  true_positive_rate
    0        inf                  0.0                 0.0
    1        0.9                  0.0                 1.0
    2        0.1                  1.0                 1.0
    """
    found, expected = (table.to_numpy() for table in align(data, truth, groups=groups, key=key, mod=mod))
    absent, present = np.sort(found[expected == 0]), np.sort(found[expected > 0])
    if not len(absent) or not len(present):
        raise ValueError(
            "A ROC curve needs both present and absent cell types, but the truth has only one kind. "
            "Simulate mixtures that lack some types, with scadroit.sim.pseudobulk(..., n_types=)."
        )
    thresholds = np.append(np.inf, np.union1d(absent, present)[::-1])
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "false_positive_rate": 1 - np.searchsorted(absent, thresholds) / len(absent),
            "true_positive_rate": 1 - np.searchsorted(present, thresholds) / len(present),
        }
    )
