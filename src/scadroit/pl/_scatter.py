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
from scadroit.pl._canvas import AxesLike, Drawn, Inches, open_canvas
from scadroit.pl._features import PROPORTION, Categories, Feature, Quantity, dominant_types, read_features
from scadroit.pl._guides import add_colorbar, add_legend, add_title, swatches, text_inches
from scadroit.pl._maps import Crop, map_size, read_maps
from scadroit.pl._spots import Spots
from scadroit.pl._types import Merge, Names, Palette, check_share, checked_palette, choose_types


def spatial_scatter(
    data: Container,
    color: Names | None = None,
    *,
    dominant: bool = False,
    merge: Merge | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    shared_scale: bool = False,
    vmin: float | None = None,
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
    """Map cell types, columns of `obs` or genes in a panel each, or the dominant type of each spot.

    Spots without an estimate are left out. Each has one colour scale on all slides.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to, with coordinates.
    color
        Cell types, columns of `obs` or genes, looked up in that order. By default, all types. `"dominant"` is short
        for `dominant=True`.
    dominant
        Draw one map of each spot's largest type. It is grey where that type is not among `color`.
    merge
        Types to add up under a new name, as in `{"endocrine": ["alpha", "beta"]}`.
    layer
        Layer with the genes' values, if not `X`. They are drawn as they are stored.
    gene_symbols
        Column of `var` with the genes' names.
    shared_scale
        Give all panels one colour scale. By default each runs up to its own largest value.
    vmin, vmax
        Ends of the colour scales. By default, shares start at 0 and other numbers at their smallest.
    cmap
        Colour map of the numbers.
    palette
        Colours of some or all dominant types, or categories of a column.
    alpha
        Opacity of the spots.
    shape
        By default, squares for bins that tile a square grid, as in Visium HD, and otherwise circles.
    library_key, library_id, spatial_key, img, img_res_key, img_alpha, crop_coord, size, spot_size
        Which slides, image and region to draw, and how large the spots are: see :func:`spatial_pie`.
    legend
        Draw the colour bars, and legends.
    title
        Title of the panels, in place of their names.
    ncols, panel_size, key, mod, ax, show
        As in :func:`spatial_pie`. With several slides, each has a row of panels.

    Returns
    -------
    `None` if the figure is shown. Otherwise its axes, as a list by slide and then by `color` if there are several.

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
    if vmin is not None and vmax is not None and not vmin < vmax:
        raise ValueError(f"vmax={vmax} must be above vmin={vmin}.")
    check_share(alpha, "alpha")
    check_share(img_alpha, "img_alpha")
    result, colormap = read_result(data, key, mod), mpl.colormaps.get_cmap(cmap)
    if isinstance(color, str) and color == "dominant" and color not in result.proportions:
        color, dominant = None, True
    types = choose_types(result, None, merge, palette)
    if dominant:
        features: Sequence[Feature] = [dominant_types(choose_types(result, color, merge, palette, "color"), types)]
    else:
        features = read_features(types, color, checked_palette(palette), layer, gene_symbols)
    request = Request(spatial_key, library_key, library_id, img, img_res_key)
    maps = read_maps(result, request, crop_coord, size, spot_size)
    slides = [Spots(one, one.square if shape is None else shape == "square") for one in maps]

    n_panels = len(maps) * len(features)
    rows = np.concatenate([one.rows for one in maps])
    norms = _norms(features, rows, vmin, vmax, shared=shared_scale)
    legends = [text_inches(one.labels, "small") + 0.5 for one in features if isinstance(one, Categories)]
    between = 0.2 if dominant or not legend else max([0.2 if shared_scale else 0.8, *legends])
    canvas = open_canvas(
        ax,
        n_panels,
        panel_size or map_size(maps, 5 if n_panels == 1 else 3.2 if n_panels <= 4 else 2.2),
        ncols=len(features) if ncols is None and len(maps) > 1 and len(features) > 1 else ncols,
        gap=(between, 0.45 if len(maps) == 1 else 0.6),
    )
    name_slides = request.names_slides(len(maps))
    for panel, (spots, (feature, norm)) in zip(
        canvas.axes, product(slides, zip(features, norms, strict=True)), strict=True
    ):
        spots.layout.draw_tissue(panel, img_alpha)
        heading = [spots.layout.name * name_slides, feature.name if title is None else title]
        add_title(panel, "\n".join(filter(None, heading)))
        colors = ListedColormap(feature.colors) if isinstance(feature, Categories) else colormap
        scale = spots.draw(panel, feature.values[spots.layout.rows], colors, norm, alpha)
        one_guide = len(features) == 1 if isinstance(feature, Categories) else shared_scale and not legends
        if not legend or (one_guide and panel is not canvas.top_right):
            continue
        if isinstance(feature, Quantity):
            add_colorbar(panel, scale, feature.unit)
        else:
            drawn = np.flatnonzero(np.bincount(feature.values[rows]))
            add_legend(panel, swatches(feature.colors[k] for k in drawn), [feature.labels[k] for k in drawn])
    return canvas.finish(show)


def _norms(
    features: Sequence[Feature], rows: np.ndarray, vmin: float | None, vmax: float | None, *, shared: bool
) -> list[Normalize]:
    """Give each feature's colour scale, from the spots that are drawn."""
    ends = np.zeros((len(features), 2))
    for k, one in enumerate(features):
        if isinstance(one, Quantity):
            values = np.ma.masked_invalid(one.values[rows]).compressed()
            low = vmin if vmin is not None else values.min() if len(values) and one.unit != PROPORTION else 0
            # The scale of an absent type must not turn noise into a pattern.
            ends[k] = low, values.max(initial=low + 0.01 * (one.unit == PROPORTION))
    if shared and len(numeric := ends[[isinstance(one, Quantity) for one in features]]):
        ends[:] = numeric.min(), numeric.max()
    if vmax is not None:
        ends[:, 0], ends[:, 1] = np.minimum(ends[:, 0], vmax), vmax
    return [
        Normalize(-0.5, len(one.colors) - 0.5) if isinstance(one, Categories) else Normalize(*end)
        for one, end in zip(features, ends, strict=True)
    ]
