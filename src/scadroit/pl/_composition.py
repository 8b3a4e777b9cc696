from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._inputs.labels import encode
from scadroit._messages import MissingError, choices
from scadroit._storage.results import DEFAULT_KEY, read_result
from scadroit.pl._canvas import Drawn, Inches, inches, open_canvas
from scadroit.pl._guides import add_legend, add_title, font_inches, name_columns, swatches
from scadroit.pl._lanes import BARS_INCHES, LANE_INCHES, choose_lanes, draw_lanes
from scadroit.pl._types import Merge, Names, Palette, Types, check_share, choose_types, fold

_MAX_BARS = 500
_MAX_NUMBERED_GROUPS = 8


@dataclass(frozen=True)
class _Bars:
    """What each bar shows, from left to right."""

    shares: np.ndarray
    names: list[str]
    groups: np.ndarray
    """The name of each bar's group, or empty strings."""
    caption: str
    intervals: np.ndarray | None = None
    """Lower ends, estimates and upper ends."""


@shared_docs
def composition(
    data: Container,
    groupby: str | None = None,
    *,
    sort_by: str | None = None,
    average: bool | None = None,
    cell_types: Names | None = None,
    merge: Merge | None = None,
    min_share: float = 0.0,
    unexplained: bool = True,
    palette: Palette | None = None,
    intervals: bool = True,
    legend: bool = True,
    title: str | None = None,
    panel_size: Inches | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw the cell types of each sample as a stacked bar.

    A sample without an estimate keeps its place, with no bar. Beyond 500 bars, neighbouring ones are averaged, and the
    figure says so.

    Parameters
    ----------
    data: {data_result}
    groupby
        Column of `obs` whose groups stand side by side. A continuous covariate is sorted by.
    sort_by
        Column of `obs`, or a cell type, that orders the bars within each group.
    average
        Draw one bar for the mean of each group. By default, only if there are groups and over 500 rows.
    cell_types, merge, min_share, unexplained, palette
        Which types to show, and in what colours: see :func:`spatial_pie`.
    intervals
        Draw the intervals of :func:`~scadroit.tl.intervals`, if there are any. Each of the 12 largest types
        gets a lane below the bars, with its own scale. Means, and types added up by `merge`, have none.
    legend, title, panel_size, key, mod, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown, and otherwise its axes.

    Examples
    --------
    >>> import scadroit as sa
    >>> bulk = sa.datasets.pancreas_bulk()
    >>> ax = sa.pl.composition(bulk, groupby="condition", sort_by="hba1c", key="truth", show=False)
    >>> len(ax.get_xticks())
    24
    """
    check_share(min_share, "min_share")
    if average and groupby is None:
        raise ValueError("average=True draws the mean of each group. Pass groupby= with a column of .obs.")
    types = choose_types(read_result(data, key, mod), cell_types, merge, palette)
    bars = _arrange(types, groupby, sort_by, average, unexplained=unexplained)
    lanes = choose_lanes(bars.intervals, ax) if intervals and bars.intervals is not None else np.arange(0)
    n_bars = len(bars.shares)
    gap = max(0.6, n_bars / 60)
    x = np.arange(n_bars) + gap * np.cumsum(np.append(False, bars.groups[1:] != bars.groups[:-1]))
    size = float(np.clip(0.6 + 0.2 * (x[-1] + 1), 1.5, 9)), BARS_INCHES + LANE_INCHES * len(lanes)
    canvas = open_canvas(ax, 1, panel_size or size)
    (ax,) = canvas.axes
    ax.set(xlim=(-0.6, x[-1] + 0.6), ylim=(0, 1), ylabel="Proportion")
    bar_inches = inches(ax)[0] / (x[-1] + 1.2)

    labels, colors = types.with_rest()
    shares = fold(bars.shares, min_share)
    bases, width = np.cumsum(shares, axis=1) - shares, 0.85 if bar_inches > 0.05 else 1
    drawn = np.flatnonzero((shares > 1e-9).any(axis=0))
    for k in drawn:
        has = shares[:, k] > 0
        sides = x[has, None] + width / 2 * np.array([-1, 1, 1, -1])
        levels = bases[has, k, None] + shares[has, k, None] * np.array([0, 0, 1, 1])
        boxes = list(np.stack([sides, levels], axis=2))
        ax.add_collection(PolyCollection(boxes, facecolors=colors[k], linewidths=0, antialiased=False, label=labels[k]))
    part = draw_lanes(ax, x, width, bars.intervals, types, lanes) if bars.intervals is not None and len(lanes) else 1

    _name_bars(ax, x, bars, bar_inches)
    if title is not None:
        add_title(ax, title + "\n" * bool(bars.groups[0]))
    if legend:  # from the top down, as the segments lie
        add_legend(ax, swatches(colors[k] for k in drawn[::-1]), [labels[k] for k in drawn[::-1]], part)
    return canvas.finish(show)


def _arrange(
    types: Types, groupby: str | None, sort_by: str | None, average: bool | None, *, unexplained: bool
) -> _Bars:
    target, shares = types.result.target, types.whole(unexplained=unexplained)
    codes, groups = np.zeros(len(shares), int), np.array([""], dtype=object)
    if groupby is not None:
        column = target.obs_column(groupby, "groupby")
        if _is_continuous(column) and not average:
            groupby, sort_by = None, sort_by or groupby
        else:
            codes, groups = encode(column)
            codes, groups = np.where(codes < 0, len(groups), codes), np.append(groups, "missing")
    if average or (average is None and groupby is not None and len(shares) > _MAX_BARS):
        means = pd.DataFrame(shares).groupby(codes).mean()
        if sort_by in types.labels:
            means = means.sort_values(types.labels.index(sort_by))
        return _Bars(means.to_numpy(), list(groups[means.index]), np.full(len(means), ""), f"{groupby} (means)")

    names, caption, order = target.adata.obs_names, "", np.arange(len(shares))
    if sort_by is not None:
        values = _sort_values(types, sort_by).reset_index(drop=True)
        order, caption = values.sort_values(kind="stable").index.to_numpy(), f"Sorted by {sort_by}"
        if sort_by in target.obs_columns and pd.api.types.is_numeric_dtype(values) and len(shares) <= _MAX_BARS:
            names = names + values.map(lambda value: "" if pd.isna(value) else f" ({value:.4g})").to_numpy(object)
    order = order[np.argsort(codes[order], kind="stable")]
    if len(order) <= _MAX_BARS:
        ends = types.intervals(order)
        intervals = None if ends is None else np.array([ends[0], types.shares(order), ends[1]])
        return _Bars(shares[order], list(names[order]), groups[codes[order]], caption, intervals)
    run = -(-len(order) // _MAX_BARS)
    runs = pd.Series(codes[order]).groupby(codes[order]).cumcount().to_numpy() // run
    means = pd.DataFrame(shares[order]).groupby([codes[order], runs]).mean()
    caption = ". ".join(filter(None, [caption, f"Pooled: each bar is the mean of up to {run:,} rows"]))
    return _Bars(means.to_numpy(), [], groups[means.index.get_level_values(0)], caption)


def _is_continuous(column: pd.Series) -> bool:
    """Tell a measurement, such as age, from numbered groups."""
    if not pd.api.types.is_numeric_dtype(column) or (n_values := column.nunique()) <= _MAX_NUMBERED_GROUPS:
        return False
    return pd.api.types.is_float_dtype(column) or n_values > len(column) / 4


def _sort_values(types: Types, sort_by: str) -> pd.Series:
    result = types.result
    if sort_by in result.target.obs_columns:
        return result.target.obs_column(sort_by, "sort_by")
    if sort_by in types.labels:
        return pd.Series(types.share(types.labels.index(sort_by)))
    if sort_by in {*result.labels, *result.proportions.columns}:
        return result.proportions[result.columns(sort_by, "sort_by")[0]]
    known = [*result.target.obs_columns, *result.labels]
    raise MissingError(
        f"sort_by={sort_by!r} is no column of .obs and no cell type. Choose from {choices(sort_by, known)}."
    )


def _name_bars(ax: Axes, x: np.ndarray, bars: _Bars, bar_inches: float) -> None:
    size = next((size for size in ("small", "x-small", "xx-small") if 1.1 * font_inches(size) < bar_inches), None)
    if size is None or not bars.names:
        ax.set_xticks([])
    else:
        name_columns(ax, x.tolist(), bars.names, size)
    ax.set_xlabel(bars.caption, parse_math=False)
    if not bars.groups[0]:
        return
    spans = pd.Series(x).groupby(bars.groups, sort=False).agg(["min", "max"])
    heads = ax.secondary_xaxis("top")
    heads.spines[:].set_visible(False)
    heads.tick_params(length=0)
    name_columns(ax, spans.mean(axis=1).tolist(), list(spans.index), axis=heads.xaxis)
