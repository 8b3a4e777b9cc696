from __future__ import annotations

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from scadroit._inputs.containers import Container
from scadroit._inputs.labels import encode, stored_positions
from scadroit._messages import listing
from scadroit._storage.results import DEFAULT_KEY, read_result
from scadroit.pl._canvas import AxesLike, Canvas, Drawn, Inches, open_canvas
from scadroit.pl._compared import point_style, scatter_offsets
from scadroit.pl._guides import add_title, name_columns, name_rows, text_inches
from scadroit.pl._types import Names, Palette, choose_types
from scadroit.tl._associate import Test, associate

_LEVEL = 0.05


def association(
    data: Container | pd.DataFrame,
    formula: str | None = None,
    *,
    covariate: str | None = None,
    method: Test = "regression",
    sample_key: str | None = None,
    cell_types: Names | None = None,
    palette: Palette | None = None,
    ncols: int | None = None,
    panel_size: Inches | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    ax: AxesLike | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw each cell type's share against a covariate, or the effects in a table of :func:`~scadroit.tl.associate`.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to: each type gets a panel of its samples, headed by
        the corrected p-value. Or a table from :func:`~scadroit.tl.associate`: each term gets a panel of effects with
        their confidence intervals.
    formula
        A column of `obs`, or a formula such as `"~ hba1c + age"`.
    covariate
        Column to draw along x. By default, the first in the formula. For a table, the column whose terms are shown.
    method, sample_key
        As in :func:`~scadroit.tl.associate`.
    cell_types
        Types to show. The p-values stay corrected for all types that the formula tests.
    palette, ncols, panel_size, key, mod, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown. Otherwise its axes, as a list if there are several.

    Examples
    --------
    >>> import scadroit as sa
    >>> bulk = sa.datasets.pancreas_bulk()
    >>> ax = sa.pl.association(bulk, "~ hba1c + age", cell_types="beta", key="truth", show=False)
    >>> ax.get_xlabel()
    'hba1c'
    """
    formula = formula or covariate
    if isinstance(data, pd.DataFrame):
        table = _chosen_rows(data, covariate or formula, cell_types)
        return _draw_effects(table, ax, ncols, panel_size).finish(show)
    if formula is None:
        raise ValueError(
            "Say what to relate the shares to: pass a column of .obs, or a formula such as '~ hba1c + age'."
        )
    result = read_result(data, key, mod)
    table = associate(data, formula, method=method, sample_key=sample_key, key=key, mod=mod)
    types = choose_types(result, list(table["cell_type"].unique()) if cell_types is None else cell_types, None, palette)
    covariate = covariate or _first_named(formula.rpartition("~")[2], result.target.obs_columns)
    column, table = result.target.obs_column(covariate, "covariate"), _chosen_rows(table, covariate, None)
    x, levels = _places(column)

    below = text_inches(levels, "small") if text_inches(levels, "small") * len(levels) > 1.8 else 0
    gap = (0.65, 0.75 + 0.17 * table["term"].nunique() + below)
    canvas = open_canvas(ax, len(types.labels), panel_size or (1.9, 1.7), ncols=ncols, gap=gap)
    for k, (panel, shares) in enumerate(zip(canvas.axes, types.shares().T, strict=True)):
        has = np.isfinite(x + shares)
        spread = scatter_offsets(has.sum(), 0.5 if levels else 0)
        panel.scatter(x[has] + spread, shares[has], color=types.colors[k], **point_style(has.sum()))
        panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if levels:
            medians = pd.Series(shares[has]).groupby(x[has]).median()
            panel.hlines(medians, medians.index - 0.35, medians.index + 0.35, "black", linewidths=1)
            panel.set_xlim(-0.6, len(levels) - 0.4)
            name_columns(panel, range(len(levels)), levels)
        tests = table[table["cell_type"] == result.proportions.columns[types.columns[k][0]]]
        names = (
            tests["term"].str.replace(r".*\[T\.(.*)\]$", r"\1", regex=True) + ": "
            if len(tests) > 1
            else [""] * len(tests)
        )
        add_title(
            panel, types.labels[k], "\n".join(name + _p_text(p) for name, p in zip(names, tests["padj"], strict=True))
        )
    canvas.label(covariate, "Proportion")
    return canvas.finish(show)


def _naming(column: str) -> str:
    return rf"(?<![\w.]){re.escape(column)}(?![\w.])"


def _first_named(terms: str, columns: list[str]) -> str:
    found = {name: match.start() for name in columns if (match := re.search(_naming(str(name)) + r"(?!\()", terms))}
    return min(found, key=lambda name: (found[name], -len(name)))


def _chosen_rows(table: pd.DataFrame, covariate: str | None, cell_types: Names | None) -> pd.DataFrame:
    if missing := {"cell_type", "term", "effect", "padj"} - set(table.columns):
        raise ValueError(f"The table lacks {listing(sorted(missing))}. Pass what scadroit.tl.associate returns.")
    kept = table if covariate is None else table[table["term"].str.contains(_naming(covariate))]
    if cell_types is not None:
        names = kept["cell_type"].unique()
        kept = kept[kept["cell_type"].isin(names[stored_positions(cell_types, names, "cell_types")])]
    if kept.empty:
        raise ValueError(f"No tested term involves {covariate!r}. The terms are {listing(table['term'].unique())}.")
    return kept


def _places(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Give each row's x, and the names of the groups if the column holds no numbers."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan), []
    codes, names = encode(column.astype("category").cat.remove_unused_categories())
    return np.where(codes < 0, np.nan, codes), list(names)


def _p_text(padj: float) -> str:
    return "not tested" if np.isnan(padj) else f"adjusted p = {padj:.2g}"


def _draw_effects(table: pd.DataFrame, ax: AxesLike | None, ncols: int | None, panel_size: Inches | None) -> Canvas:
    types, terms = pd.Index(table["cell_type"].unique()), table.groupby("term", sort=False)
    size = panel_size or (2.2, max(0.2 * len(types), 0.8))
    canvas = open_canvas(ax, terms.ngroups, size, ncols=ncols, gap=(0.35, 0.9))
    for k, (panel, (term, rows)) in enumerate(zip(canvas.axes, terms, strict=True)):
        _draw_term(panel, rows, types.get_indexer(rows["cell_type"]))
        named = not canvas.own or k % canvas.n_columns == 0
        name_rows(panel, [str(name) * named for name in types])
        add_title(panel, str(term), f"filled: adjusted p < {_LEVEL}")
    canvas.label("Effect (95% CI)" if "lower" in table and table["lower"].notna().any() else "Rank correlation", "")
    return canvas


def _draw_term(ax: Axes, rows: pd.DataFrame, y: np.ndarray) -> None:
    ax.axvline(0, color="0.5", linewidth=0.7, linestyle="--", zorder=0)
    if "lower" in rows:
        ax.hlines(y, rows["lower"], rows["upper"], "black", linewidths=0.9, zorder=1)
    fills = np.where(rows["padj"] < _LEVEL, "black", "white").tolist()
    ax.scatter(rows["effect"], y, s=22, c=fills, edgecolors="black", linewidths=0.8, zorder=2)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
