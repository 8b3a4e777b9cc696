"""What `scadroit deconvolve` can ask of a fit: calls, and tests. Each answer is a table and a section of the report."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from scadroit import pl, tl
from scadroit._inputs.containers import Target
from scadroit._inputs.covariates import design_matrix
from scadroit._messages import message_of, warn
from scadroit._storage.calls import CLASSES, read_calls
from scadroit.cli._sections import MAX_ROWS, Run, Section, figure, percentages
from scadroit.tl._differential_expression import LEVEL

type Answer = tuple[pd.DataFrame, Section]

_MAX_TERMS = 4  # that get a figure of their genes


def calls(run: Run, options: dict[str, Any]) -> Answer:
    """Call the types of each row."""
    target = run.result.target
    tl.call_types(target.container, **run.reading, **options)
    table = read_calls(target.adata, run.result.key)
    counts = table["class"].value_counts()
    text = [
        f"Of {counts.sum():,} rows, {counts['singlet']:,} hold one type, {counts['doublet']:,} hold two, and "
        f"{counts['uncertain']:,} are uncertain. The mean confidence is {table['confidence'].mean():.0%}.",
        "Calls suit single cells, beads and small bins. For rows of more than two cells, use the proportions.",
    ]
    by_type = table.groupby(["first", "class"], observed=False).size().unstack()[list(CLASSES)]
    by_type = by_type.sort_values("singlet", ascending=False).map("{:,}".format)
    by_type["mean confidence"] = percentages(table.groupby("first", observed=False)[["confidence"]].mean())
    figures = {} if run.slides is None else figure(run, "The call of each row", pl.spatial_calls, **run.slides)
    section = Section("Calls", text, figures, [by_type.rename_axis("main type")])
    return table.round(6).rename_axis(None), section


def check_formula(target: Target, formula: str, sample_key: str | None) -> None:
    """Refuse a mistyped column before the fit, and not after it."""
    if sample_key is not None:
        target.obs_column(sample_key, "sample_key")
    if not target.obs_columns:
        raise ValueError("--formula names columns of a sample sheet, but there is none. Add --samples SHEET.")
    design_matrix(target, formula.rpartition("~")[2].strip(), np.arange(target.adata.n_obs))


def composition_tests(run: Run, formula: str, sample_key: str | None) -> Answer:
    """Test each type's share."""
    target = run.result.target
    table = tl.associate(target.container, formula, sample_key=sample_key, key=run.result.key, mod=target.mod)
    table["cell_type"] = table["cell_type"].map(run.result.labels)
    found = table[table["padj"] < LEVEL].sort_values("padj")
    replicates = "donors" if sample_key else "samples"
    if run.slides is not None:
        replicates = "donors, slides or tiles of a slide"
    text = [
        f"Types whose share changes (adjusted p under {LEVEL} in {table['n'].max():,} {replicates}): "
        f"{_count_by_term(found, 'cell_type', table)}.",
        "An effect is the change in a type's log-odds, between groups or for one unit of a number. Shares add up to "
        "one, so when one type falls, the others seem to rise.",
    ]
    shown = _for_reading(run, found, {"effect": "effect", "lower": "95% from", "upper": "to", "padj": "adjusted p"})
    section = Section("Tests of composition", text, figure(table, "Effects on the shares", pl.association), shown)
    return table.set_index("cell_type"), section


def gene_tests(run: Run, formula: str, sample_key: str | None) -> Answer | None:
    """Test each gene within each type. Too few samples for that cost a warning, and not the other results."""
    try:
        table = tl.differential_expression(run.result.target.container, formula, sample_key=sample_key, **run.reading)
    except ValueError as error:
        warn("Genes were not tested. " + message_of(error))
        return None
    table["cell_type"] = table["cell_type"].map(run.result.labels)
    found = table[table["padj"] < LEVEL].sort_values("padj")
    unplaced = table[table["type_unknown"]].drop_duplicates(["gene", "term"]).sort_values("gene_padj")
    text = [
        f"Genes that change within a type (adjusted p under {LEVEL}, of {table['gene'].nunique():,} tested): "
        f"{_count_by_term(found, 'gene', table)}. In a type that these data cannot name: "
        f"{_count_by_term(unplaced, 'gene', table)}.",
        "The tests allow for differences in composition. A fold change is between groups, or for one unit of a number.",
    ]
    if max(len(found), len(unplaced)) > MAX_ROWS:
        text.append(f"Each table here ends after {MAX_ROWS} findings; the file has all tests.")
    figures: dict[str, str] = {}
    for term in table["term"].unique()[:_MAX_TERMS]:
        figures |= figure(table, f"Genes against {term}", pl.volcano, term=term)
    shown = _for_reading(run, found, {"log2_fold_change": "log2 fold change", "padj": "adjusted p"})
    numbers = {"gene_log2_fold_change": "log2 fold change", "gene_padj": "adjusted p"}
    shown += _for_reading(run, unplaced.assign(cell_type="unknown"), numbers)
    return table.set_index("cell_type"), Section("Tests of genes", text, figures, shown)


def _count_by_term(found: pd.DataFrame, column: str, table: pd.DataFrame) -> str:
    counts = found.groupby("term")[column].nunique()
    return ", ".join(f"{counts.get(term, 0):,} with {term}" for term in table["term"].unique())


def _for_reading(run: Run, found: pd.DataFrame, numbers: dict[str, str]) -> list[pd.DataFrame]:
    """Give the first findings as a table with rounded numbers under plain headings, or nothing."""
    found = found.head(MAX_ROWS).set_index("cell_type").rename_axis("cell type")
    rounded = {heading: found[name].map("{:.2g}".format).to_numpy() for name, heading in numbers.items()}
    trust = run.trust.reindex(found.index, fill_value="").to_numpy()
    return [found.filter(["gene", "term"]).assign(**rounded, verdict=trust)] if len(found) else []
