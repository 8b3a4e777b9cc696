from __future__ import annotations

import numpy as np

from scadroit import get
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._model.settings import Settings
from scadroit._storage.results import DEFAULT_KEY, read_result
from scadroit.pl._canvas import AxesLike, Drawn, Inches, open_canvas
from scadroit.pl._guides import add_title
from scadroit.pl._types import Names, choose_types

_MOST_TYPES = 20
_FLOOR_CPM = 0.5  # added to both sides, so that a marker without counts has a place on the log scale


@shared_docs
def support(
    data: Container,
    cell_types: Names | None = None,
    *,
    layer: str | None = None,
    panel_size: Inches | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    ax: AxesLike | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw each type's markers, as observed against what its estimated share implies.

    Markers on or above the diagonal bear the share out. If most lie far below it, something else has been counted as
    this type. The values are those of :func:`scadroit.get.support`.

    Parameters
    ----------
    data: {data_result}
    cell_types
        Types to draw, a panel each. By default, the 20 largest.
    layer: {layer_moved}
    panel_size, key, mod, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown. Otherwise the axes.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> sa.pl.support(bulk, "beta", show=False).get_ylabel()
    'Observed (CPM)'
    """
    result = read_result(data, key, mod)
    shares = result.proportions.mean()
    types = choose_types(result, list(shares.nlargest(_MOST_TYPES).index) if cell_types is None else cell_types)
    markers = get.support(data, per_gene=True, layer=layer, key=key, mod=mod)
    markers[["observed", "expected"]] += _FLOOR_CPM
    canvas = open_canvas(ax, len(types.labels), panel_size or (1.7, 1.7), gap=(0.45, 0.75))
    limits = _FLOOR_CPM / 2, 3 * markers[["observed", "expected"]].to_numpy().max(initial=1)
    for panel, label, color, columns in zip(canvas.axes, types.labels, types.colors, types.columns, strict=True):
        name = shares.index[columns[0]]
        own = markers[markers["cell_type"] == name]
        ratios = (own["observed"] / own["expected"]).sort_values()
        panel.plot(limits, limits, color="0.3", linewidth=0.7, linestyle="--")
        panel.scatter(own["expected"], own["observed"], 14, color, edgecolors="0.2", linewidths=0.3)
        panel.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
        if lacking := own.loc[ratios.index[ratios < Settings.min_support][:3], "gene"].astype(str).tolist():
            text = "\n".join(["Lowest:", *lacking])
            panel.text(0.97, 0.03, text, ha="right", fontsize="xx-small", parse_math=False, transform=panel.transAxes)
        finding = f"markers at {np.exp(np.log(ratios).median()):.2f} x" if len(own) else "no markers"
        add_title(panel, label, f"{shares[name]:.1%}, {finding}")
    canvas.label("Expected (CPM)", "Observed (CPM)")
    return canvas.finish(show)
