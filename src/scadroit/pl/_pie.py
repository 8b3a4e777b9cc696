from __future__ import annotations

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._spatial.slides import Request
from scadroit._storage.results import DEFAULT_KEY, read_result
from scadroit.pl._canvas import AxesLike, Drawn, Inches, open_canvas
from scadroit.pl._guides import add_legend, add_note, add_title, swatches
from scadroit.pl._maps import Crop, Map, map_size, read_maps
from scadroit.pl._types import Merge, Names, Palette, check_share, choose_types, fold
from scadroit.pl._wedges import pool as pool_spots
from scadroit.pl._wedges import wedge_path

_MIN_PIE_PIXELS, _MIN_SPACING_PIXELS, _POOLED_PIXELS = 2.5, 5, 12
_PIE_INCHES = 0.14


@shared_docs
def spatial_pie(
    data: Container,
    cell_types: Names | None = None,
    *,
    merge: Merge | None = None,
    min_share: float = 0.02,
    unexplained: bool = True,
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
    pool: bool = True,
    legend: bool = True,
    title: str | None = None,
    ncols: int | None = None,
    panel_size: Inches | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    ax: AxesLike | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw each spot as a pie of its cell types, over the tissue image where there is one.

    Wedges run clockwise from 12 o'clock in the order of the legend. Spots without an estimate are left out.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.deconvolve` has written to, with coordinates.
    cell_types
        Types to show. The rest are drawn as a grey "other". By default, all.
    merge
        Types to add up under a new name, as in `{"endocrine": ["alpha", "beta"]}`. A group has the colour of its
        first member.
    min_share
        A smaller share of a pie goes into "other".
    unexplained
        Draw the share of RNA that no reference type explains in dark grey, and let the types share the rest. The
        legend names its markers.
    palette
        Colours of some or all types, in place of those of the reference's clusters.
    library_key
        Column of `obs` that names each spot's slide. Each slide gets a panel, with its own image.
    library_id
        Slides to draw. By default, all.
    spatial_key
        Entry of `obsm` with the spots' x and y, in full-resolution pixels.
    img
        Draw the tissue image, if there is one.
    img_res_key
        `"hires"`, `"lowres"`, or the name of a SpatialData image. By default, the first of them that exists.
    img_alpha
        Opacity of the image.
    crop_coord
        Region to show, as (left, top, right, bottom) in the units of the coordinates.
    size
        Factor on the diameter. On Visium, pies touch at about 1.5.
    spot_size
        Diameter in the units of the coordinates. By default the slide's own, or else from the spots' spacing.
    pool
        Where pies would be a few pixels wide, draw the mean of neighbouring spots, and say so below the map.
    legend
        Name the types that are drawn.
    title
        Title of the panels. By default, the slide's name if `library_key` or `library_id` is given.
    ncols
        Panels in a row.
    panel_size
        Width and height of a panel in inches. The figure grows to hold the legend.
    key: {key}
    mod: {mod}
    ax
        Axes to draw on, one for each panel.
    show
        Show the figure. By default it is shown, unless `ax` is given or `scanpy.settings.autoshow` is off.

    Returns
    -------
    `None` if the figure is shown. Otherwise its axes, as a list if there are several.

    Examples
    --------
    >>> import scadroit as sa
    >>> slide = sa.datasets.pancreas_slide()
    >>> ax = sa.pl.spatial_pie(slide, ["beta", "alpha"], key="truth", show=False)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['beta', 'alpha', 'other']
    """
    check_share(min_share, "min_share")
    check_share(img_alpha, "img_alpha")
    types = choose_types(read_result(data, key, mod), cell_types, merge, palette)
    request = Request(spatial_key, library_key, library_id, img, img_res_key)
    maps = read_maps(types.result, request, crop_coord, size, spot_size)
    n_across = max(max(one.view.size) / one.diameter for one in maps)
    longest = np.clip(_PIE_INCHES * n_across, 4, 7 if len(maps) == 1 else 5)
    canvas = open_canvas(ax, len(maps), panel_size or map_size(maps, longest), ncols=ncols, gap=(0.2, 0.6))

    labels, colors = types.with_rest()
    drawn = np.zeros(len(labels), bool)
    for panel, one in zip(canvas.axes, maps, strict=True):
        one.draw_tissue(panel, img_alpha)
        drawn |= _draw_pies(panel, one, types.whole(one.rows, unexplained=unexplained), colors, min_share, pool=pool)
        if title is not None or request.names_slides(len(maps)):
            add_title(panel, one.name if title is None else title if len(maps) == 1 else f"{title}: {one.name}")
    if legend:
        kept = np.flatnonzero(drawn)
        add_legend(canvas.top_right, swatches(colors[k] for k in kept), [labels[k] for k in kept])
    return canvas.finish(show)


def _draw_pies(
    ax: Axes, spots: Map, shares: np.ndarray, colors: list[str], min_share: float, *, pool: bool
) -> np.ndarray:
    """Draw one collection with a path for each type, and tell which types it holds."""
    centers, diameter = spots.centers, spots.diameter
    scale = spots.pixels_per_unit(ax)
    too_small = diameter * scale < _MIN_PIE_PIXELS or max(diameter, spots.spacing) * scale < _MIN_SPACING_PIXELS
    n_across = ceil(_POOLED_PIXELS / (spots.spacing * scale))
    if pool and too_small and n_across > 1 and len(centers) > 1:
        centers, average = pool_spots(centers, spots.spacing, spots.angle, n_across)
        shares, diameter = average @ shares, 0.95 * n_across * spots.spacing
        most = np.diff(average.indptr).max()
        add_note(
            ax, f"Pooled: each pie is the mean of up to {most:,} neighbouring {'bins' if spots.square else 'spots'}"
        )
    shares = fold(shares, min_share)
    starts, present = np.cumsum(shares, axis=1) - shares, shares > 1e-9
    drawn = present.any(axis=0)
    paths = [
        wedge_path(centers[has], diameter / 2, starts[has, k], np.minimum(shares[has, k], 1))
        for k, has in enumerate(present.T)
        if drawn[k]
    ]
    colors = np.array(colors)[drawn].tolist()
    ax.add_collection(PathCollection(paths, facecolors=colors, linewidths=0, snap=False), autolim=False)
    return drawn
