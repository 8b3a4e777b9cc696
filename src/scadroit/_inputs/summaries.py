"""Build the reference from labelled cells, and say what its user should know."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scadroit._inputs.alignment import gene_list, warn_of_unknown_genes
from scadroit._inputs.cells import LabelledCells
from scadroit._inputs.gene_names import identifiers, is_mitochondrial, listed_genes
from scadroit._inputs.labels import storable_names
from scadroit._inputs.values import Expression, reference_unit
from scadroit._messages import listing, logger, option, warn
from scadroit._methods.adroit import reference_stability, specificity
from scadroit._reference.droplets import empty_droplets
from scadroit._reference.harmonize import Summary, harmonize
from scadroit._reference.reference import Reference, Unit
from scadroit._reference.selection import Selection, select_genes

_FEW_CELLS = 10


def build_reference(
    expression: Expression,
    cells: LabelledCells,
    *,
    batches: np.ndarray | None = None,
    genes: Selection | Sequence[str] | None = None,
    unit: Unit | None = None,
    n_threads: int = 1,
) -> Reference:
    """Check the values, summarise them, and choose AdRoit's genes and weights."""
    var = identifiers(expression.var)
    allowed, selection = _allowed_genes(var, genes)

    def read_unit(survey: np.ndarray) -> Unit:
        expression.check(survey)
        n_cells = np.bincount(cells.types, survey["total"] > 0)
        if (empty := n_cells == 0).any():
            raise ValueError(
                f"Every cell of {listing(cells.labels[empty])} has zero counts. Leave them out with "
                + option("mask_obs")
                + "."
            )
        return unit or reference_unit(survey, n_cells)

    rows = expression.rows(cells.index, n_threads)
    summary = harmonize(rows, cells.types, cells.donors, batches, read_unit=read_unit, n_threads=n_threads)
    statistics, types = summary.statistics, storable_names(cells.labels)
    droplets = empty_droplets(statistics) & ~summary.unlinked & (summary.unit == "counts")
    _report(summary, types, cells.labels)
    return Reference(
        **vars(statistics),
        var=var,
        types=types,
        labels=cells.labels,
        colors=cells.colors,
        donors=cells.donor_names,
        unit=summary.unit,
        selected=select_genes(statistics, allowed, selection) if selection else allowed,
        specificity=specificity(statistics, np.arange(len(var))),
        stability=reference_stability(statistics),
        params={"genes": selection or "list"},
        droplets=droplets,
        cautions=_cautions(summary, droplets, cells.labels),
        levels={},
    )


def _allowed_genes(var: pd.DataFrame, genes: Selection | Sequence[str] | None) -> tuple[np.ndarray, Selection | None]:
    allowed = ~is_mitochondrial(var)
    if genes is None or isinstance(genes, str):
        if genes not in {None, "markers", "variable"}:
            raise ValueError(
                option("genes", genes) + " is unknown. Pass 'markers', 'variable' or a list of gene names."
            )
        return allowed, "variable" if genes == "variable" else "markers"
    wanted = gene_list(genes)
    listed, found = listed_genes(var, wanted)
    warn_of_unknown_genes(wanted, found)
    return allowed & listed, None


def _report(summary: Summary, types: pd.Index, labels: np.ndarray) -> None:
    logger.info(
        "Summarised %d rows of %d types, read as %s.", summary.statistics.n_cells.sum(), len(types), summary.unit
    )
    if summary.n_batches > 1:
        logger.info("Brought %d batches onto the largest one.", summary.n_batches)
    if summary.n_unmeasured:
        logger.info("Left out %d genes that no batch measured in some type.", summary.n_unmeasured)
    if renamed := [f"{label!r} as {name!r}" for label, name in zip(labels, types, strict=True) if label != name]:
        warn(
            f"Some labels cannot be saved as column names, so tables show {', '.join(renamed)}. Both spellings are "
            "accepted."
        )


def _cautions(summary: Summary, droplets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Warn of the types that cannot be fully trusted, and give a phrase for each type that says why."""
    n_cells, cautions = summary.statistics.n_cells, np.full(len(labels), "", object)
    if summary.unit == "counts" and summary.unlinked.any():
        cautions[summary.unlinked] = "RNA per cell unknown, as it shares no batch with the other types"
        warn(
            f"No batch or donor holds {listing(labels[summary.unlinked])} together with the other types, so their RNA "
            "per cell is a guess, and with it their fraction of cells. If you know it, give "
            + option("cell_sizes")
            + " when you deconvolve, or ask for "
            + option("fractions", "rna")
            + "."
        )
    if summary.unit != "bulk" and (few := n_cells < _FEW_CELLS).any():
        cautions[few] = [f"only {n} cell{'s' * (n > 1)} in the reference" for n in n_cells[few].tolist()]
        named = ", ".join(f"{label} ({n})" for label, n in zip(labels[few], n_cells[few], strict=True))
        warn(
            f"Types with fewer than {_FEW_CELLS} cells have noisy profiles: {named}. To leave them out, use "
            + option("mask_obs")
            + " here or "
            + option("cell_types")
            + " in deconvolve."
        )
    if droplets.any():
        cautions[droplets] = "looks like empty droplets"
        warn(
            f"The cells of {listing(labels[droplets])} look like empty droplets: they have few counts, and only the "
            "other types' RNA. They are not fitted unless " + option("cell_types") + " names them."
        )
    return cautions
