from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scadroit._blocks.block import column_sums
from scadroit._blocks.threads import serial_blas, thread_count
from scadroit._changes.changes import Changes, find_changes
from scadroit._changes.pools import learn_profiles, pool_rows
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._inputs.covariates import check_design, design_matrix
from scadroit._messages import listing, logger, warn
from scadroit._storage.models import FittedMixtures, read_fit
from scadroit._storage.results import DEFAULT_KEY, read_result
from scadroit.tl._associate import split_formula
from scadroit.tl._expression_inputs import read_prior, with_whole_depths
from scadroit.tl._replicates import constant_within, find_replicates, testable_rows

LEVEL = 0.05
_MIN_COUNTS, _MIN_COUNTS_PER_ROW = 200, 10  # a gene needs one or the other
_MIN_GENES = 20
_MIN_SHARE, _MIN_LED_ROWS, _MIN_SPREAD = 0.02, 20, 0.01
_MIN_PART = 0.02  # of a gene's counts, that a type must give to be tested for it
_MAX_TYPES, _MAX_TERMS = 20, 12


@shared_docs
def differential_expression(
    data: Container,
    formula: str,
    *,
    sample_key: str | None = None,
    cell_types: Sequence[str] | None = None,
    layer: str | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Find the genes that change within each cell type, between groups or along a covariate.

    A gene is first tested for a change at equal composition. The change goes to a type only if the data speak for that
    type against all others. Rows without an estimate, or with a missing covariate, are left out.

    Parameters
    ----------
    data: {data_result}
    formula
        Columns of `obs`, as in :func:`associate`: `"~ condition + age"`. Each term is tested with the others held
        equal. A cell type on the left side reports that type alone.
    sample_key
        Column of `obs` with each row's donor, which makes donors the replicates. Without it, bulk samples are the
        replicates, or else slides. One or two slides are cut into large tiles, and findings hold for those slides only.
    cell_types
        Types to report. By default, all that can be tested.
    layer: {layer_moved}
    key: {key}
    mod: {mod}
    n_jobs: {n_jobs}

    Returns
    -------
    A table with a row for each `cell_type`, `gene` and `term` that could be tested, strongest first within each term.
    A gene that none of the tested types expresses has one row without a type. Nothing is written.

    `log2_fold_change`, `se`
        The change in the type's expression against the first group, or for one unit of a number, and its error.
    `pvalue`, `padj`
        For a change in this type, before and after a weighted Benjamini-Hochberg correction over the term's rows.
    `stat`
        The fold change over its error, for ranking and enrichment.
    `cpm`
        The type's mean expression, in counts per million.
    `gene_log2_fold_change`, `gene_padj`
        The change of the whole gene at equal composition, in whichever types.
    `type_unknown`
        The gene changes (`gene_padj < 0.05`), but no type can be named.

    `.attrs["untested"]` names the types that are too rare or too constant to test, and `.attrs["replicates"]` says what
    counted as independent.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> table = sa.tl.differential_expression(bulk, "beta ~ hba1c + age")
    >>> int((table["padj"] < 0.05).sum())  # these donors differ in composition alone
    0
    """
    result, n_threads = read_result(data, key, mod), thread_count(n_jobs)
    wanted, terms = split_formula(result, formula, cell_types)
    usable = testable_rows(result, sample_key)
    fit = read_fit(result, layer, "scadroit.tl.differential_expression(data, ...", n_threads)
    design = design_matrix(result.target, terms, fit.rows.index[usable[fit.rows.index] & (fit.depths > 0)])
    if "Intercept" not in design:
        raise ValueError(f"The formula {terms!r} has no baseline to compare with. Leave out the '0 +' or '- 1'.")
    replicates = find_replicates(result, design, sample_key)
    if replicates.codes is not None and (between := constant_within(design, replicates.codes)).shape[1] > 1:
        check_design(between, len(between), replicates.name)
    fit = with_whole_depths(fit.take(np.isin(fit.rows.index, design.index)))
    design, factors = _order_terms(design.drop(columns="Intercept"))
    slides = [] if replicates.slides is None or not replicates.slides.any() else [replicates.slides]

    other, genes = fit.unexplained.clip(max=0.99)[:, None], _expressed_genes(fit)
    rna = np.hstack([fit.rna * (1 - other), other])
    reasons = _untestable(rna[:, :-1], result.proportions.columns)
    types = np.flatnonzero(reasons == "")
    untested = reasons[wanted][reasons[wanted] != ""]
    for reason, names in untested.groupby(untested).groups.items():
        warn(f"These types are {reason} to test, and are left out: {listing(names, most=50)}.")
    with serial_blas():
        covariates = np.column_stack([design, *slides])
        rows = fit.rows.select(genes)
        pools = pool_rows(rows, fit.scales, fit.depths, rna, covariates, replicates.codes, replicates.places)
        pools, profiles = learn_profiles(pools, read_prior(fit, genes), n_threads)
        found = list(find_changes(pools, profiles, types, factors, n_threads))

    parts = profiles * pools.rna.mean(axis=0)
    tested = (parts >= _MIN_PART * parts.sum(axis=1, keepdims=True))[:, types]
    names, gene_names = result.proportions.columns[types], fit.expression.var.index[genes]
    tables = [
        _table(changes, tested, 1e6 * profiles[:, types], names, gene_names, term)
        for term, changes in zip(design.columns, found, strict=False)
    ]
    table = pd.concat(tables, ignore_index=True)
    if len(wanted) < len(reasons):
        table = table[table["cell_type"].isin(wanted)].reset_index(drop=True)
        table["cell_type"] = table["cell_type"].cat.remove_unused_categories()
    table.attrs = {"untested": untested.to_dict(), "replicates": replicates.name}
    return table


def _order_terms(design: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Put the columns to test first, and number their factors. Those with most levels are only adjusted for."""
    factors = design.columns.str.replace(r"\[T\..*?\](?=:|$)", "", regex=True)
    sizes = factors.value_counts(sort=False).sort_values(kind="stable")
    tested = factors.isin(sizes.index[(sizes.cumsum() <= _MAX_TERMS) | (np.arange(len(sizes)) == 0)])
    if not tested.all():
        logger.info("%s has too many groups to test, and is only adjusted for.", listing(factors[~tested].unique()))
    return design.iloc[:, np.argsort(~tested, kind="stable")], pd.factorize(factors[tested])[0]


def _untestable(rna: np.ndarray, names: pd.Index) -> pd.Series:
    """Give the reason why each type cannot be tested, or an empty one."""
    shares = pd.Series(rna.mean(axis=0), names)
    common = (shares >= _MIN_SHARE) | ((rna > 0.5).sum(axis=0) >= _MIN_LED_ROWS)
    common &= shares.where(common).rank(ascending=False, method="first") <= _MAX_TYPES
    return pd.Series(np.select([~common, rna.std(axis=0) < _MIN_SPREAD], ["too rare", "too constant"], ""), names)


def _expressed_genes(fit: FittedMixtures) -> np.ndarray:
    totals = fit.rows.sum(column_sums, fit.scales)
    genes = np.flatnonzero(totals >= min(_MIN_COUNTS, _MIN_COUNTS_PER_ROW * len(fit.rows)))
    if len(genes) < _MIN_GENES:
        raise ValueError(
            f"Only {len(genes)} genes have enough counts to test, and it takes {_MIN_GENES} to learn their noise. "
            "Keep all genes and rows for the test, and choose genes from its table."
        )
    return genes


def _table(
    changes: Changes, tested: np.ndarray, cpm: np.ndarray, types: pd.Index, genes: pd.Index, term: str
) -> pd.DataFrame:
    found, gene_padj = changes.adjusted[:, :-1] < LEVEL, changes.adjusted[:, -1]
    tested = tested | found  # a gene that is switched on starts from nothing
    per_type = {
        "log2_fold_change": changes.log2_fold_changes[:, :-1],
        "se": changes.errors[:, :-1],
        "stat": (changes.log2_fold_changes / changes.errors)[:, :-1],
        "pvalue": changes.pvalues[:, :-1],
        "padj": changes.adjusted[:, :-1],
        "cpm": cpm,
    }
    rows, columns = np.nonzero(np.column_stack([tested, ~tested.any(axis=1)]))
    table = pd.DataFrame(
        {
            "cell_type": pd.Categorical.from_codes(np.where(columns < len(types), columns, -1), types),
            "gene": genes[rows],
            "term": term,
            **{name: np.column_stack([values, np.nan * gene_padj])[rows, columns] for name, values in per_type.items()},
            "gene_log2_fold_change": changes.log2_fold_changes[rows, -1],
            "gene_padj": gene_padj[rows],
            "type_unknown": ((gene_padj < LEVEL) & ~found.any(axis=1))[rows],
        }
    )
    return table.sort_values("pvalue", kind="stable")
