from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize

from scadroit._docs import shared_docs
from scadroit._inputs.colors import UNEXPLAINED_COLOR
from scadroit._inputs.containers import Container
from scadroit._inputs.labels import encode, type_positions
from scadroit._spatial.slides import Request
from scadroit._storage.calls import read_calls
from scadroit._storage.results import DEFAULT_KEY, Result, read_result
from scadroit.pl._canvas import AxesLike, Drawn, Inches, open_canvas
from scadroit.pl._guides import add_legend, add_note, add_title, swatches
from scadroit.pl._maps import Crop, Map, map_size, read_maps
from scadroit.pl._spots import Spots
from scadroit.pl._types import Names, Palette, check_share, checked_palette, choose_types

_GREYS = {"other types": "#e6e6e6", "uncertain": "#c8c8c8"}
_POOLED_NOTES = (
    "Cells are too small to see, so each square has the most common call among its cells.",
    "Cells are too small to see, so a square is coloured if any of its cells is.",
)
_MIN_PIXELS = 2  # smaller cells would blend into colours that the legend does not have
_MIN_DOT_PIXELS = 5  # in a smaller cell, a doublet's second colour would only muddy the first
_BIN = 5  # side, in distances to the nearest cell, of the squares by which the tissue's area is measured


@shared_docs
def spatial_calls(
    data: Container,
    cell_types: Names | None = None,
    *,
    coarse: bool = False,
    min_confidence: float | None = None,
    palette: Palette | None = None,
    library_key: str | None = None,
    library_id: str | Sequence[str] | None = None,
    spatial_key: str = "spatial",
    img: bool = True,
    img_res_key: str | None = None,
    img_alpha: float = 0.5,
    crop_coord: Crop | None = None,
    size: float = 1.0,
    spot_size: float | None = None,
    legend: bool = True,
    title: str | None = None,
    ncols: int | None = None,
    panel_size: Inches | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    ax: AxesLike | None = None,
    show: bool | None = None,
) -> Drawn:
    """Map each cell in the colour of its called type, with uncertain cells in grey beneath.

    Where cells are large enough to see, a doublet has a dot in the colour of its second type. Where they are too small,
    neighbours are pooled into squares.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.call_types` has written to, with coordinates.
    cell_types
        Types, or coarse classes, to colour. The others are pale, so that a rare type stands out.
    coarse
        Colour by coarse class, which many uncertain cells have too.
    min_confidence
        Cells below this probability are grey. By default, as in the calls.
    palette
        Colours of some or all types or classes.
    library_key, library_id, spatial_key, img, img_res_key, img_alpha, crop_coord, size, spot_size
        Which slides, image and region to draw, and how large the cells are: see :func:`spatial_pie`. By default they
        about fill the tissue.
    legend
        Draw the legend, with the number of cells in each colour.
    title, ncols, panel_size, key, mod, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown. Otherwise its axes, as a list if there are several slides.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, tissue = sa.datasets.pancreas_cells(), sa.datasets.pancreas_segmented()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(tissue, cells)
    >>> sa.tl.call_types(tissue)
    >>> ax = sa.pl.spatial_calls(tissue, ["alpha", "beta"], show=False)
    """
    check_share(img_alpha, "img_alpha")
    check_share(min_confidence or 0, "min_confidence")
    result = read_result(data, key, mod)
    first, second, labels, colors = _colour_codes(result, cell_types, min_confidence, palette, coarse=coarse)
    request = Request(spatial_key, library_key, library_id, img, img_res_key)
    maps = read_maps(result, request, crop_coord, size, spot_size)
    if spot_size is None:
        maps = [one if one.square else _filling(one, size) for one in maps]

    longest = 6.5 if len(maps) == 1 else 4 if len(maps) <= 4 else 2.5
    canvas = open_canvas(ax, len(maps), panel_size or map_size(maps, longest), ncols=ncols, gap=(0.2, 0.6))
    name_slides = request.names_slides(len(maps))
    for panel, one in zip(canvas.axes, maps, strict=True):
        one.draw_tissue(panel, img_alpha)
        add_title(panel, "\n".join(filter(None, [one.name * name_slides, title])))
        codes, dots, pixel = first[one.rows], second[one.rows], 1 / one.pixels_per_unit(panel)
        grey = codes >= len(labels) - len(_GREYS)
        if one.diameter < _MIN_PIXELS * pixel and len(codes):
            votes = np.where(grey & (cell_types is not None), 1e-6, 1)
            _draw(panel, *_pooled(one, codes, votes, _MIN_PIXELS * pixel), colors)
            add_note(panel, _POOLED_NOTES[cell_types is not None])
            continue
        _draw(panel, one, np.where(grey, codes, -1), colors)
        _draw(panel, one, np.where(grey, -1, codes), colors)
        if (dots >= 0).any() and one.diameter >= _MIN_DOT_PIXELS * pixel:
            _draw(panel, replace(one, diameter=one.diameter / 2, square=False), dots, colors)
            add_note(panel, "A dot shows the second type of a doublet.")
    if legend:
        rows = np.concatenate([one.rows for one in maps])
        n_first, n_second = (np.bincount(codes[rows] + 1, minlength=len(labels) + 1)[1:] for codes in (first, second))
        drawn = np.flatnonzero(n_first + n_second)
        names = [f"{labels[k]} ({n_first[k]:,})" for k in drawn]
        add_legend(canvas.top_right, swatches(colors[k] for k in drawn), names)
    return canvas.finish(show)


def _colour_codes(
    result: Result, wanted: Names | None, min_confidence: float | None, palette: Palette | None, *, coarse: bool
) -> tuple[np.ndarray, np.ndarray, list[str], list[str]]:
    """Give each row's colour and that of its dot, or -1, as positions in the labels and colours that follow."""
    calls, types = read_calls(result.target.adata, result.key), choose_types(result)
    record = result.record.get("calls", {})
    if min_confidence is None:
        min_confidence = record.get("params", {}).get("min_confidence")
    if min_confidence is None:  # concat drops the record
        sure = calls["class"].isin(["singlet", "doublet"]).to_numpy()
    else:
        sure = (calls["coarse_confidence" if coarse else "confidence"] >= min_confidence).to_numpy()
    colors = dict(zip(types.labels, types.colors, strict=True))
    first, names = encode(calls["coarse" if coarse else "first"])
    if coarse:  # a class takes the colour of its most common type
        leading = calls[["coarse", "first"]].value_counts().reset_index().drop_duplicates("coarse")
        colors = {name: colors.get(fine, UNEXPLAINED_COLOR) for name, fine, _ in leading.to_numpy()} | colors
        colors[record.get("unknown", "unknown")] = UNEXPLAINED_COLOR
    colors |= checked_palette(palette)
    shown = pd.Index(names if wanted is None else names[type_positions(wanted, names, names, "cell_types")]).unique()
    other, uncertain = len(shown), len(shown) + 1
    positions = np.append(np.where(pd.Index(names).isin(shown), shown.get_indexer(names), other), -1)[first]
    second, second_names = encode(calls["second"])
    dots = np.append(shown.get_indexer(second_names), -1)[second]
    return (
        np.where(sure | (first < 0), positions, uncertain if wanted is None else other),
        np.where(sure & (not coarse), dots, -1),
        [*shown, *(_GREYS if wanted is None else ["other or uncertain", ""])],
        [*(colors.get(name, UNEXPLAINED_COLOR) for name in shown), *_GREYS.values()],
    )


def _filling(layout: Map, size: float) -> Map:
    """Enlarge scattered cells to about fill the tissue. At the size of their closest gaps, the map would be pale."""
    if len(layout.rows) < _BIN**2:
        return layout
    side = _BIN * layout.spacing
    column, row = ((layout.centers - layout.view.p0) // side).astype(np.int64).T
    area = len(pd.unique(column * (row.max() + 2) + row)) * side**2
    return replace(layout, diameter=max(layout.diameter, 0.85 * size * np.sqrt(area / len(layout.rows))))


def _pooled(layout: Map, codes: np.ndarray, votes: np.ndarray, side: float) -> tuple[Map, np.ndarray]:
    """Give squares in place of cells, each with the colour that has most votes. A tie goes to the rarer colour."""
    called = codes >= 0
    column, row = ((layout.centers[called] - layout.view.p0) // side + 1).astype(np.int64).T
    width, totals = column.max(initial=0) + 1, np.bincount(codes[called], minlength=1)
    ballots = pd.Series(votes[called]).groupby((row * width + column) * len(totals) + codes[called]).sum()
    squares, colours = np.divmod(ballots.index.to_numpy(), len(totals))
    ranked = pd.Series(colours, squares).iloc[np.lexsort([totals[colours], -ballots.to_numpy()])]
    winners = ranked[~ranked.index.duplicated()]
    centers = (np.column_stack(np.divmod(winners.index, width)[::-1]) - 0.5) * side + layout.view.p0
    return replace(layout, centers=centers, diameter=side, square=True, angle=0.0), winners.to_numpy()


def _draw(ax: Axes, layout: Map, codes: np.ndarray, colors: list[str]) -> None:
    """Draw the spots whose code is not -1."""
    if (drawn := codes >= 0).any():
        spots = Spots(replace(layout, centers=layout.centers[drawn]), layout.square)
        spots.draw(ax, codes[drawn], ListedColormap(colors), Normalize(-0.5, len(colors) - 0.5), 1)
