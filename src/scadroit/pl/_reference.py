from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from scadroit._inputs.containers import resolve
from scadroit._inputs.labels import type_positions
from scadroit._messages import MissingError, choices, listing
from scadroit._reference.reference import Reference
from scadroit._storage.references import ReferenceLike, load_reference
from scadroit.pl._canvas import AxesLike, Drawn, font_scale, open_canvas
from scadroit.pl._guides import add_colorbar, add_title, name_columns, name_rows
from scadroit.pl._reference_overview import leading_genes, order_by_likeness, type_correlations
from scadroit.pl._types import Names

_CELL = 0.15  # inches


def reference(
    data: ReferenceLike,
    *,
    cell_types: Names | None = None,
    n_genes: int | None = None,
    gene_symbols: str | None = None,
    key: str | None = None,
    mod: str | None = None,
    ax: AxesLike | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw the genes that mark each cell type, beside how alike the types are.

    Likeness is the Pearson correlation of log expression over all selected genes. Alike types stand next to each other.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.adroit_reference` has written to, or the path of one.
    cell_types
        Types to show, in this order. By default, all.
    n_genes
        Selected genes to show for each type. By default up to 5, and about 50 in all.
    gene_symbols
        Column of `var` with the names to write.
    key
        Which reference to draw, if the object has several.
    mod, show
        As in :func:`spatial_pie`.
    ax
        Two axes, or one for the genes alone.

    Returns
    -------
    `None` if the figure is shown, and otherwise its axes.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells = sa.datasets.pancreas_cells()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> genes, likeness = sa.pl.reference(cells, show=False)
    >>> "INS" in [text.get_text() for text in genes.get_xticklabels()]
    True
    """
    if n_genes is not None and n_genes < 1:
        raise ValueError(f"n_genes={n_genes} shows nothing. Pass 1 or more.")
    summary, _ = load_reference(data if mod is None else resolve(data, mod).adata, key)
    if not summary.selected.any():
        raise ValueError("None of the reference's selected genes is left. Run scadroit.tl.adroit_reference again.")
    correlations = type_correlations(summary)
    if cell_types is None:
        order = order_by_likeness(correlations)
    elif len(order := pd.unique(type_positions(cell_types, summary.types, summary.labels, "cell_types"))) < 2:
        raise ValueError(f"cell_types= needs two types to compare. Choose from {listing(summary.labels)}.")
    summary, labels = summary.take_types(order), [str(label) for label in summary.labels[order]]
    genes = leading_genes(summary, n_genes or int(np.clip(50 // len(order), 1, 5)))
    names, cpm = _gene_names(summary, gene_symbols)[genes], summary.cpm[:, genes]

    cell = _CELL * font_scale()
    height = max(cell * len(order), 1.6)
    widths = [max(cell * len(genes), 1.6), height][: 1 if isinstance(ax, Axes) else 2]
    canvas = open_canvas(ax, len(widths), (float(np.mean(widths)), height), gap=(0.95, 0), widths=widths)
    panels = [
        ("Selected genes", cpm / np.maximum(cpm.max(axis=0), 1e-12), list(names), "Blues", "Share of highest type"),
        ("Likeness", correlations[np.ix_(order, order)], labels, "magma_r", "Correlation"),
    ]
    for panel, (title, values, columns, cmap, unit) in zip(canvas.axes, panels, strict=False):
        mesh = panel.pcolormesh(
            np.arange(len(columns)), np.arange(len(labels)), values, cmap=cmap, vmin=min(values.min(), 0), vmax=1
        )
        name_columns(panel, range(len(columns)), columns, "x-small")
        name_rows(panel, labels if panel is canvas.axes[0] or not canvas.own else [""] * len(labels), "x-small")
        panel.spines[:].set(visible=True, linewidth=0.4)
        add_title(panel, title)
        add_colorbar(panel, mesh, unit)
    return canvas.finish(show)


def _gene_names(summary: Reference, column: str | None) -> np.ndarray:
    var = summary.var
    if column is not None and column not in var:
        raise MissingError(f"gene_symbols={column!r} is no column of gene names. Choose from {choices(column, var)}.")
    return np.asarray(var.index if column is None else var[column], dtype=str)
