from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Literal

import matplotlib as mpl
import numpy as np
from matplotlib.colors import Colormap, ListedColormap, Normalize

from scadroit._inputs.containers import Container
from scadroit._spatial.slides import Request
from scadroit._storage.results import DEFAULT_KEY, read_result
from scadroit.pl._canvas import AxesLike, Canvas, Drawn, Inches, open_canvas
from scadroit.pl._guides import add_colorbar, add_legend, add_title, swatches
from scadroit.pl._maps import Crop, map_size, read_maps
from scadroit.pl._spots import Spots
from scadroit.pl._types import Merge, Names, Palette, Types, check_share, choose_types


def spatial_scatter(
    data: Container,
    color: Names | None = None,
    *,
    dominant: bool = False,
    merge: Merge | None = None,
    shared_scale: bool = False,
    vmin: float = 0.0,
    vmax: float | None = None,
    cmap: str | Colormap = "viridis",
    palette: Palette | None = None,
    alpha: float = 1.0,
    shape: Literal["circle", "square"] | None = None,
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
    """Map the share of each cell type in a panel of its own, or the dominant type of each spot.

    Spots without an estimate are left out. A type has one colour scale on all slides.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to, with coordinates.
    color
        Types to show. By default, all. `"dominant"` is short for `dominant=True`.
    dominant
        Draw one map of each spot's largest type. It is grey where that type is not among `color`.
    merge
        Types to add up under a new name, as in `{"endocrine": ["alpha", "beta"]}`.
    shared_scale
        Give all types one colour scale. By default each runs up to the type's own largest share.
    vmin, vmax
        Ends of the colour scales.
    cmap
        Colour map of the shares.
    palette
        Colours of some or all types in the map of the dominant type.
    alpha
        Opacity of the spots.
    shape
        By default, squares for bins that tile a square grid, as in Visium HD, and otherwise circles.
    library_key, library_id, spatial_key, img, img_res_key, img_alpha, crop_coord, size, spot_size
        Which slides, image and region to draw, and how large the spots are: see :func:`spatial_pie`.
    legend
        Draw the colour bars, or the legend of the dominant types.
    title
        Title of the panels, in place of the type's name.
    ncols, panel_size, key, mod, ax, show
        As in :func:`spatial_pie`. With several slides, each has a row of panels.

    Returns
    -------
    `None` if the figure is shown. Otherwise its axes, as a list by slide and then by type if there are several.

    Examples
    --------
    >>> import scadroit as sa
    >>> slide = sa.datasets.pancreas_slide()
    >>> axes = sa.pl.spatial_scatter(slide, color=["beta", "alpha"], key="truth", show=False)
    >>> [ax.get_title() for ax in axes]
    ['beta', 'alpha']
    """
    if shape not in {None, "circle", "square"}:
        raise ValueError(f"shape={shape!r} is unknown. Choose 'circle' or 'square'.")
    if vmax is not None and not vmin < vmax:
        raise ValueError(f"vmax={vmax} must be above vmin={vmin}.")
    check_share(alpha, "alpha")
    check_share(img_alpha, "img_alpha")
    result, colormap = read_result(data, key, mod), mpl.colormaps.get_cmap(cmap)
    if isinstance(color, str) and color == "dominant" and color not in result.proportions:
        color, dominant = None, True
    types = choose_types(result, color, merge, palette, "color")
    maps = read_maps(
        result, Request(spatial_key, library_key, library_id, img, img_res_key), crop_coord, size, spot_size
    )
    slides = [Spots(one, one.square if shape is None else shape == "square") for one in maps]

    names = [""] if dominant else types.labels
    n_panels = len(maps) * len(names)
    canvas = open_canvas(
        ax,
        n_panels,
        panel_size or map_size(maps, 5 if n_panels == 1 else 3.2 if n_panels <= 4 else 2.2),
        ncols=len(names) if ncols is None and len(maps) > 1 and len(names) > 1 else ncols,
        gap=(0.2 if dominant or shared_scale or not legend else 0.8, 0.45 if len(maps) == 1 else 0.6),
    )
    name_slides = len(maps) > 1 or library_key is not None or library_id is not None
    for panel, (one, name) in zip(canvas.axes, product(maps, names), strict=True):
        one.draw_tissue(panel, img_alpha)
        add_title(panel, "\n".join(filter(None, [one.name if name_slides else "", name if title is None else title])))
    if dominant:
        _draw_dominant(canvas, slides, types, choose_types(result, None, merge), alpha, legend=legend)
        return canvas.finish(show)

    shares = [types.shares(one.rows) for one in maps]
    highest = np.max([np.fmax.reduce(values, axis=0, initial=vmin + 0.01) for values in shares], axis=0)
    norms = [Normalize(vmin, vmax if vmax is not None else highest.max() if shared_scale else top) for top in highest]
    for panel, (s, k) in zip(canvas.axes, np.ndindex(len(maps), len(names)), strict=True):
        scale = slides[s].draw(panel, shares[s][:, k], colormap, norms[k], alpha)
        if legend and (not shared_scale or panel is canvas.top_right):
            add_colorbar(panel, scale, "Proportion")
    return canvas.finish(show)


def _draw_dominant(
    canvas: Canvas, slides: list[Spots], shown: Types, every: Types, alpha: float, *, legend: bool
) -> None:
    labels, colors = shown.with_other()
    code_of = np.array([shown.labels.index(name) if name in shown.labels else len(labels) - 1 for name in every.labels])
    drawn = np.zeros(len(labels), bool)
    for panel, spots in zip(canvas.axes, slides, strict=True):
        codes = code_of[every.whole(spots.layout.rows)[:, :-1].argmax(axis=1)]
        drawn[codes] = True
        spots.draw(panel, codes, ListedColormap(colors), Normalize(-0.5, len(colors) - 0.5), alpha)
    if legend:
        kept = np.flatnonzero(drawn)
        add_legend(canvas.top_right, swatches(colors[k] for k in kept), [labels[k] for k in kept])
