from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from scadroit._inputs.colors import OTHER_COLOR, category_colors, default_colors, for_drawing
from scadroit._inputs.labels import encode
from scadroit._storage.results import Result
from scadroit.metrics._align import Groups, Truth
from scadroit.pl._canvas import Drawn, Inches, open_canvas
from scadroit.pl._compared import Compared, Keys, point_style, read_results, scatter_offsets
from scadroit.pl._guides import add_legend, add_title, name_columns, swatches
from scadroit.pl._truth import compare
from scadroit.pl._types import Names, Palette, choose_types

_MAX_GROUPS = 20
_TRUTH_COLOR = "#e4002b"


def jitter(
    data: Compared,
    groupby: str | None = None,
    *,
    truth: Truth | bool | None = None,
    errors: bool = False,
    cell_types: Names | None = None,
    groups: Groups | None = None,
    palette: Palette | None = None,
    legend: bool = True,
    title: str | None = None,
    panel_size: Inches | None = None,
    key: Keys = None,
    mod: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw every sample's estimate of each cell type as a point, with a black line at the median.

    Parameters
    ----------
    data, cell_types, groups
        As in :func:`vs_truth`.
    groupby
        Column of `obs` whose groups stand side by side for each type.
    truth
        Key in `obsm`, a table of known fractions, or `False`. By default `obsm["truth"]`, if it exists and there is no
        `groupby`. A true share that all samples have in common is a red line; others are grey points.
    errors
        Draw each estimate minus its truth.
    key
        Key of the result, or several keys to stand side by side. By default `"proportions"` or, without that, all
        results.
    palette, legend, title, panel_size, mod, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown, and otherwise its axes.

    Examples
    --------
    >>> import scadroit as sa
    >>> bulk = sa.datasets.pancreas_bulk()
    >>> ax = sa.pl.jitter(bulk, groupby="condition", key="truth", show=False)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['control', 'diabetic']
    """
    results = read_results(data, key, mod)
    if truth is None:
        truth = errors or (groupby is None and "truth" in results[0].target.adata.obsm and results[0].key != "truth")
    if truth is False:
        if errors:
            raise ValueError("errors=True needs the truth. Leave truth= out, or pass a table of known fractions.")
        chosen = [choose_types(result, cell_types, groups, palette) for result in results]
        tables = [pd.DataFrame(one.shares(), one.result.proportions.index, one.labels) for one in chosen]
        colors = {label: color for one in chosen for label, color in zip(one.labels, one.colors, strict=True)}
        known = None
    else:
        compared = [compare(one, "truth" if truth is True else truth, groups, cell_types, palette) for one in results]
        tables = [one.estimate - one.truth if errors else one.estimate for one in compared]
        colors = {label: color for one in compared for label, color in one.colors.items()}
        known = None if errors else compared[0].truth
    series = _series(results, tables, groupby)
    fixed = known is not None and bool((known.max() - known.min() < 1e-9).all())
    if known is not None and not fixed:
        series.append(("truth", known, OTHER_COLOR))

    width = float(np.clip(0.5 + len(colors) * (0.15 + 0.2 * len(series)), 2, 12))
    canvas = open_canvas(ax, 1, panel_size or (width, 3))
    (ax,) = canvas.axes
    slot = 0.8 / len(series)
    for k, (_, table, color) in enumerate(series):
        places = np.arange(len(colors)) + slot * (k + 0.5) - 0.4
        _draw_series(ax, table.reindex(columns=list(colors)), places, slot, [color or own for own in colors.values()])
    named = [(name, color) for name, _, color in series if color]
    handles, labels = swatches(color for _, color in named), [name for name, _ in named]
    if known is not None and fixed:
        places = np.arange(len(colors))
        ax.hlines(
            known.max().reindex(list(colors)), places - 0.45, places + 0.45, _TRUTH_COLOR, linewidths=1.2, zorder=4
        )
        handles, labels = [*handles, Line2D([], [], color=_TRUTH_COLOR)], [*labels, "truth"]
    if errors:
        ax.axhline(0, color="0.5", linewidth=0.7, linestyle="--", zorder=0)
    ax.set(xlim=(-0.6, len(colors) - 0.4), ylabel="Estimated minus true proportion" if errors else "Proportion")
    name_columns(ax, range(len(colors)), list(colors))
    if title is not None:
        add_title(ax, title)
    if legend:
        add_legend(ax, handles, labels)
    return canvas.finish(show)


def _series(
    results: list[Result], tables: list[pd.DataFrame], groupby: str | None
) -> list[tuple[str, pd.DataFrame, str]]:
    """Give the name, values and colour of what stands side by side. A lone series has its types' colours."""
    if groupby is None:
        colors = for_drawing(default_colors(len(results))) if len(results) > 1 else [""]
        return list(zip([result.key for result in results], tables, colors, strict=True))
    if len(results) > 1:
        raise ValueError("Either groups or results can stand side by side. Pass one key=, or leave groupby= out.")
    target, (table,) = results[0].target, tables
    codes, names = encode(target.obs_column(groupby, "groupby"))
    codes = codes[target.adata.obs_names.isin(table.index)]
    used = np.unique(codes[codes >= 0])
    if not 0 < len(used) <= _MAX_GROUPS:
        raise ValueError(
            f"groupby={groupby!r} has {len(used):,} values, and 1 to {_MAX_GROUPS} fit side by side. For a continuous "
            "covariate, use scadroit.pl.association."
        )
    colors = for_drawing(category_colors(len(names), used, target.adata.uns.get(f"{groupby}_colors")))
    return [(names[code], table[codes == code], color) for code, color in zip(used, colors, strict=True)]


def _draw_series(ax: Axes, table: pd.DataFrame, places: np.ndarray, slot: float, colors: list[str]) -> None:
    offsets, style = scatter_offsets(len(table), 0.7 * slot), point_style(table.size)
    for place, values, color in zip(places, table.to_numpy().T, colors, strict=True):
        has = np.isfinite(values)
        ax.scatter(place + offsets[has], values[has], color=color, zorder=2, **style)
    ax.hlines(table.median(), places - 0.45 * slot, places + 0.45 * slot, "black", linewidths=1, zorder=3)
