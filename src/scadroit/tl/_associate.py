from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import pandas as pd

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._inputs.covariates import check_design, design_matrix, ordered_covariate
from scadroit._messages import listing
from scadroit._storage.results import DEFAULT_KEY, Result, read_result
from scadroit.metrics._measures import DETECTION_THRESHOLD
from scadroit.tl._association_tests import Alternative, Scale, jonckheere, regress, spearman, to_scale
from scadroit.tl._replicates import find_replicates, testable_rows

type Test = Literal["regression", "spearman", "jonckheere"]


@shared_docs
def associate(
    data: Container,
    formula: str,
    *,
    method: Test = "regression",
    sample_key: str | None = None,
    cell_types: Sequence[str] | None = None,
    scale: Scale = "logit",
    pseudocount: float = DETECTION_THRESHOLD,
    alternative: Alternative = "two-sided",
    correction: str = "fdr_bh",
    key: str = DEFAULT_KEY,
    mod: str | None = None,
) -> pd.DataFrame:
    """Relate each cell type's share to covariates of the samples.

    Rows without an estimate, or with a missing covariate, are left out.

    Parameters
    ----------
    data: {data_result}
    formula
        Columns of `obs` in a statsmodels formula, such as `"~ hba1c + age"`, or one column's name. A cell type on the
        left side, as in `"beta ~ hba1c"`, tests that type alone.
    method
        `"regression"` fits a linear model. `"spearman"` and `"jonckheere"`, the Jonckheere-Terpstra test for a trend
        over ordered groups, work on ranks and take one covariate.
    sample_key
        Column of `obs` with each row's donor, so that repeated samples or spots do not count as independent. A donor's
        rows with equal covariates are averaged. If covariates vary within donors, standard errors come from leaving
        out one donor at a time. For spots, slides take the place of donors by default, and large tiles do where there
        are fewer than three slides.
    cell_types
        Types to test. By default, all.
    scale
        What the regression explains: the log-odds of a type against all others (`"logit"`), its centred log-ratio
        (`"clr"`), or the share itself (`"linear"`).
    pseudocount
        The rule for zeros: this is added to every share before a logarithm, so the log-odds are
        `log((p + pseudocount) / (1 - p + pseudocount))`.
    alternative
        `"two-sided"`, or that shares fall (`"less"`) or rise (`"greater"`) with the covariate.
    correction
        Method of :func:`statsmodels.stats.multitest.multipletests`, applied across the types for each term.
    key: {key}
    mod: {mod}

    Returns
    -------
    A table with a row for each `cell_type` and `term`. A type whose share never changes has NaN. Nothing is written.

    `effect`
        The coefficient on `scale`, Spearman's rho, or Kendall's tau-b.
    `lower`, `upper`
        Two-sided 95% confidence interval of a coefficient.
    `statistic`
        t, rho, or the Jonckheere-Terpstra count.
    `pvalue`, `padj`
        Before and after the correction.
    `n`
        Number of replicates: donors, bulk samples, slides or tiles.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> table = sa.tl.associate(bulk, "~ hba1c + age")
    >>> table.query("padj < 0.01 and effect < 0")[["cell_type", "term"]].values.tolist()
    [['beta', 'hba1c']]
    """
    from statsmodels.stats.multitest import multipletests

    _check_options(method, scale, alternative, pseudocount)
    result = read_result(data, key, mod)
    types, terms = split_formula(result, formula, cell_types)
    rows = np.flatnonzero(testable_rows(result, sample_key))
    design = (design_matrix if method == "regression" else ordered_covariate)(result.target, terms, rows)
    replicates = find_replicates(result, design, sample_key)
    donors = np.arange(len(design)) if replicates.codes is None else replicates.codes
    shares, design, donors = _average_repeats(result.proportions.to_numpy(np.float64)[design.index], design, donors)
    check_design(design, int(donors.max()) + 1, replicates.name)
    if method != "regression" and len(design) > donors.max() + 1:
        raise ValueError(
            f"{listing(design.columns)} varies within {replicates.name}, which a rank test cannot allow for. "
            "Use method='regression'."
        )

    columns = result.proportions.columns.get_indexer(types)
    columns = columns[np.ptp(shares[:, columns], axis=0) > 1e-12]
    if not len(columns):
        raise ValueError(f"The share of {listing(types)} is the same in every sample, so there is nothing to test.")
    if method == "regression":
        table = regress(to_scale(shares, scale, pseudocount)[:, columns], design.to_numpy(), donors, alternative)
    else:
        rank_test = spearman if method == "spearman" else jonckheere
        table = rank_test(shares[:, columns], design.to_numpy()[:, 0], alternative)
    table.index = pd.MultiIndex.from_product([result.proportions.columns[columns], design.columns])
    reported = [types, design.columns.drop("Intercept", errors="ignore")]
    table = table.reindex(
        index=pd.MultiIndex.from_product(reported, names=["cell_type", "term"]),
        columns=["effect", "lower", "upper", "statistic", "pvalue"],
    )
    tested = table["pvalue"].dropna().groupby("term")
    table["padj"] = tested.transform(lambda pvalues: multipletests(pvalues, method=correction)[1])
    return table.assign(n=donors.max() + 1).reset_index()


def split_formula(result: Result, formula: str, cell_types: Sequence[str] | None) -> tuple[pd.Index, str]:
    """Give the types to test, and the right side of the formula."""
    response, _, terms = (part.strip() for part in formula.rpartition("~"))
    if response and cell_types is not None:
        raise ValueError("Name cell types either on the left side of the formula or in cell_types=, not in both.")
    wanted = response or cell_types
    types = result.proportions.columns if wanted is None else result.columns(wanted, "formula or cell_types").unique()
    return types, terms


def _check_options(method: str, scale: str, alternative: str, pseudocount: float) -> None:
    options = [("method", method, Test), ("scale", scale, Scale), ("alternative", alternative, Alternative)]
    for argument, value, kind in options:
        if value not in get_args(kind.__value__):
            raise ValueError(f"{argument}={value!r} is unknown. Choose from {listing(get_args(kind.__value__))}.")
    if not 0 < pseudocount < 1:
        raise ValueError(f"pseudocount={pseudocount!r} must be a small positive share, such as 0.005.")


def _average_repeats(
    shares: np.ndarray, design: pd.DataFrame, donors: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    """Merge the rows of one donor that have the same covariates."""
    groups = design.groupby([donors, *design.to_numpy().T], sort=False).ngroup().to_numpy()
    first = np.unique(groups, return_index=True)[1]
    return pd.DataFrame(shares).groupby(groups).mean().to_numpy(), design.iloc[first], pd.factorize(donors[first])[0]
