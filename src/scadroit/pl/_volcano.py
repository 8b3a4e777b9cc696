from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from scadroit._inputs.labels import stored_positions
from scadroit._messages import MissingError, choices, listing
from scadroit.pl._canvas import AxesLike, Drawn, Inches, inches, open_canvas
from scadroit.pl._guides import add_title, font_inches, text_inches
from scadroit.tl._differential_expression import LEVEL

_COLUMNS = {"cell_type", "gene", "term", "log2_fold_change", "pvalue", "padj"}
_DOWN, _UP, _NEITHER = "#2166ac", "#b2182b", "#bbbbbb"


def volcano(
    table: pd.DataFrame,
    term: str | None = None,
    *,
    cell_types: str | Sequence[str] | None = None,
    n_genes: int = 6,
    ncols: int | None = None,
    panel_size: Inches | None = None,
    ax: AxesLike | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw each gene's fold change against its p-value, in a panel for each cell type.

    Genes with an adjusted p-value below 0.05 are red if they rise, and blue if they fall. Genes whose type
    is in doubt lie along the bottom, however much they change.

    Parameters
    ----------
    table
        What :func:`~scadroit.tl.differential_expression` returns.
    term
        The term to draw, or the column of `obs` that it comes from. By default, the first.
    cell_types
        Types to show. By default, all that were tested.
    n_genes
        The most findings to name in a panel.
    ncols, panel_size, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown. Otherwise its axes, as a list if there are several.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> table = sa.tl.differential_expression(bulk, "~ hba1c")
    >>> sa.pl.volcano(table, cell_types="beta", show=False).get_title()
    'beta'
    """
    if missing := _COLUMNS - set(table.columns if isinstance(table, pd.DataFrame) else ()):
        raise ValueError(
            f"The table lacks {listing(sorted(missing))}. Pass what scadroit.tl.differential_expression returns."
        )
    table = table.dropna(subset="cell_type")
    if table.empty:
        raise ValueError("No cell type was tested, so there is nothing to draw. See the table's column 'gene_padj'.")
    term = _choose_term(list(table["term"].unique()), term)
    panels = {str(name): rows for name, rows in table[table["term"] == term].groupby("cell_type", observed=True)}
    names = list(panels)
    if cell_types is not None:
        names = [names[k] for k in stored_positions(cell_types, names, "cell_types")]
    canvas = open_canvas(ax, len(names), panel_size or (2.1, 2.0), ncols=ncols, gap=(0.5, 1.0))
    for panel, name in zip(canvas.axes, names, strict=True):
        _draw(panel, name, panels[name].sort_values("pvalue", ascending=False), n_genes)
    canvas.label(f"log2 fold change\n{term}", "-log10 p")
    return canvas.finish(show)


def _choose_term(terms: list[str], wanted: str | None) -> str:
    matches = [term for term in terms if wanted in (None, term, term.partition("[T.")[0])]
    if not matches or (wanted is not None and len(matches) > 1):
        raise MissingError(f"term={wanted!r} names no single term. Choose from {choices(wanted, terms)}.")
    return matches[0]


def _draw(ax: Axes, name: str, rows: pd.DataFrame, n_genes: int) -> None:
    x, y = rows["log2_fold_change"].to_numpy(), -np.log10(rows["pvalue"].clip(lower=1e-300).to_numpy())
    found = (rows["padj"] < LEVEL).to_numpy()
    ax.scatter(x[~found], y[~found], s=4, color=_NEITHER, linewidths=0, rasterized=True)
    ax.scatter(x[found], y[found], s=8, c=np.where(x[found] > 0, _UP, _DOWN).tolist(), linewidths=0)
    # The axis follows the findings, and not the few genes with a wild estimate and no evidence.
    width, height = 1.3 * max(np.abs(x[found]).max(initial=1), np.quantile(np.abs(x), 0.99)), 1.12 * max(y.max(), 4)
    ax.set(xlim=(-width, width), ylim=(0, height))
    add_title(ax, name, f"{(x[found] < 0).sum():,} down, {(x[found] > 0).sum():,} up")

    places, taken = np.column_stack([x / (2 * width), y / height]) * inches(ax), list[np.ndarray]()
    for k in np.flatnonzero(found)[::-1][: 5 * n_genes]:
        gene = str(rows["gene"].iloc[k])
        room = [text_inches([gene], "x-small") + 0.1, 1.2 * font_inches("x-small")]
        if len(taken) < n_genes and not any((np.abs(places[k] - other) < room).all() for other in taken):
            taken.append(places[k])
            style: dict = {"textcoords": "offset points", "ha": "center", "fontsize": "x-small", "parse_math": False}
            ax.annotate(gene, (x[k], y[k]), (0, 2.5), **style)
