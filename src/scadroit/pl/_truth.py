from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from scadroit._docs import shared_docs
from scadroit._inputs.colors import OTHER_COLOR, default_colors, for_drawing
from scadroit._inputs.labels import type_positions
from scadroit._storage.results import Result
from scadroit.metrics._align import Groups, Truth, align
from scadroit.metrics._scores import evaluate, roc_curve
from scadroit.pl._canvas import AxesLike, Drawn, Inches, open_canvas
from scadroit.pl._compared import MAX_VECTOR_POINTS, Compared, Keys, point_style, read_results
from scadroit.pl._guides import add_legend, add_title, swatches
from scadroit.pl._types import Names, Palette, choose_types


@dataclass(frozen=True)
class Comparison:
    """One result beside the truth. The tables have the types' labels as columns."""

    name: str
    estimate: pd.DataFrame
    truth: pd.DataFrame
    colors: dict[str, str]
    intervals: list[pd.DataFrame]
    """The lower and upper ends, or nothing."""


def compare(
    result: Result, truth: Truth, groups: Groups | None, cell_types: Names | None, palette: Palette | None
) -> Comparison:
    """Line a result up with the truth, and keep the wanted types that can be compared."""
    estimate, known = align(result.target.container, truth, groups=groups, key=result.key, mod=result.target.mod)
    types = choose_types(result, None, groups, palette)
    names = result.proportions.columns
    label_of = {names[own[0]]: label for own, label in zip(types.columns, types.labels, strict=True) if len(own) == 1}
    labels = pd.Index([label_of.get(name, name) for name in estimate.columns])
    kept = np.flatnonzero(known.notna().any())
    if cell_types is not None:
        kept = kept[pd.unique(type_positions(cell_types, estimate.columns[kept], labels[kept], "cell_types"))]
    estimate, known = (table.set_axis(labels, axis=1).iloc[:, kept] for table in (estimate, known))
    ends = types.intervals(result.proportions.index.isin(estimate.index))
    tables = [] if ends is None else [pd.DataFrame(end, columns=types.labels) for end in ends]
    colors = dict(zip(types.labels, types.colors, strict=True))
    return Comparison(
        result.key,
        estimate,
        known,
        {label: colors.get(label, OTHER_COLOR) for label in estimate.columns},
        [table.reindex(columns=estimate.columns) for table in tables],
    )


@shared_docs
def vs_truth(
    data: Compared,
    truth: Truth = "truth",
    *,
    by_type: bool = False,
    cell_types: Names | None = None,
    groups: Groups | None = None,
    palette: Palette | None = None,
    intervals: bool = True,
    legend: bool = True,
    ncols: int | None = None,
    panel_size: Inches | None = None,
    key: Keys = None,
    mod: str | None = None,
    ax: AxesLike | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw estimated against true proportions, with the scores of :func:`scadroit.metrics.evaluate`.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to, what :func:`~scadroit.tl.cross_validate` gives
        with `return_estimates=True`, or a table of samples by cell types.
    truth
        Key in `obsm`, or a table of known fractions. It is matched as in :func:`scadroit.metrics.align`.
    by_type
        Give each type a panel, with its own scale and scores.
    cell_types
        Types to show and score. By default, all.
    groups: {groups}
    intervals
        Draw the intervals of :func:`~scadroit.tl.intervals`, if there are any.
    key
        Key of the result, or several keys for a panel each. By default `"proportions"` or, without that, all results.
    palette, legend, ncols, panel_size, mod, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown. Otherwise its axes, as a list by key and then by type if there are several.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> sa.pl.vs_truth(bulk, show=False).get_xlabel()
    'True proportion'
    """
    compared = [compare(result, truth, groups, cell_types, palette) for result in read_results(data, key, mod)]
    colors = {label: color for one in compared for label, color in one.colors.items()}
    panels = [(one, shown) for one in compared for shown in ([[t] for t in one.colors] if by_type else [[*one.colors]])]
    if by_type and len(compared) > 1:
        ncols = ncols or len(compared[0].colors)
    side = 1.9 if by_type else 3
    canvas = open_canvas(ax, len(panels), panel_size or (side, side), ncols=ncols, gap=(0.6, 0.95))
    for panel, (one, shown) in zip(canvas.axes, panels, strict=True):
        _draw_points(panel, one, shown, intervals=intervals)
        tables = [table for other in compared for table in (other.estimate, other.truth, *other.intervals * intervals)]
        top = max(
            table.filter(shown if by_type else colors).max().fillna(0).to_numpy().max(initial=0.01) for table in tables
        )
        panel.axline((0, 0), slope=1, color="0.5", linewidth=0.7, linestyle="--", zorder=0)
        panel.set(xlim=(-0.04 * top, 1.04 * top), ylim=(-0.04 * top, 1.04 * top), aspect="equal")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(4 if by_type else 6, steps=[1, 2, 5, 10]))
        both = one.truth[shown].notna().any(axis=1).to_numpy()
        scores = evaluate(one.estimate.loc[both, shown], one.truth.loc[both, shown])
        correlation = "" if np.isnan(scores["pearson"]) else f"r = {scores['pearson']:.2f}, "
        heading = ": ".join([one.name] * (len(compared) > 1) + shown * by_type)
        add_title(panel, heading, f"{correlation}RMSE = {scores['rmse']:.3f}")
    canvas.label("True proportion", "Estimated proportion")
    if legend and not by_type:
        add_legend(canvas.top_right, swatches(colors.values()), list(colors))
    return canvas.finish(show)


def _draw_points(ax: Axes, one: Comparison, shown: list[str], *, intervals: bool) -> None:
    # Sample by sample, so that no type lies on top of all the others.
    x, y = one.truth[shown].to_numpy().ravel(), one.estimate[shown].to_numpy().ravel()
    has = np.isfinite(x)
    colors = np.tile(to_rgba_array([one.colors[label] for label in shown]), (len(one.truth), 1))[has]
    ax.scatter(x[has], y[has], c=colors, zorder=2, **point_style(has.sum()))
    if intervals and one.intervals:
        lower, upper = (end[shown].to_numpy().ravel()[has] for end in one.intervals)
        many = has.sum() > MAX_VECTOR_POINTS
        ax.vlines(x[has], lower, upper, colors=colors, linewidths=0.6, alpha=0.6, zorder=1, rasterized=many)


def roc(
    data: Compared,
    truth: Truth = "truth",
    *,
    groups: Groups | None = None,
    legend: bool = True,
    title: str | None = None,
    panel_size: Inches | None = None,
    key: Keys = None,
    mod: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw how well the estimates tell present cell types from absent ones, with the area under each curve.

    Parameters
    ----------
    data, truth, groups
        As in :func:`vs_truth`. Some types must be absent from some samples.
    key
        Key of the result, or several keys for a curve each. By default `"proportions"` or, without that, all results.
    legend, title, panel_size, mod, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown, and otherwise its axes.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, slide = sa.datasets.pancreas_cells(), sa.datasets.pancreas_slide()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(slide, cells)
    >>> sa.pl.roc(slide, show=False).get_xlabel()
    'False positive rate'
    """
    results = read_results(data, key, mod)
    pairs = [align(one.target.container, truth, groups=groups, key=one.key, mod=one.target.mod) for one in results]
    pairs = [tuple(table[known.notna().any(axis=1)] for table in (estimate, known)) for estimate, known in pairs]
    curves = [roc_curve(*pair) for pair in pairs]
    canvas = open_canvas(ax, 1, panel_size or (3, 3))
    (ax,) = canvas.axes
    ax.axline((0, 0), slope=1, color="0.5", linewidth=0.7, linestyle="--", zorder=0)
    lines = [
        ax.plot(curve["false_positive_rate"], curve["true_positive_rate"], color=color, linewidth=1.5)[0]
        for curve, color in zip(curves, for_drawing(default_colors(len(curves))), strict=True)
    ]
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    canvas.label("False positive rate", "True positive rate")
    if title is not None:
        add_title(ax, title)
    if legend:
        names = [f"{one.key}, " * (len(results) > 1) for one in results]
        add_legend(
            ax, lines, [f"{name}AUC = {evaluate(*pair)['auc']:.3f}" for name, pair in zip(names, pairs, strict=True)]
        )
    return canvas.finish(show)
