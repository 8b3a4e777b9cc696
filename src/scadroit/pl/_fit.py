from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from scadroit import get
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._storage.results import DEFAULT_KEY
from scadroit.pl._canvas import AxesLike, Drawn, Inches, open_canvas
from scadroit.pl._guides import add_title, name_rows

_UNUSED, _USED, _EXCESS = "0.78", "#0072b2", "#d55e00"


@shared_docs
def fit(
    data: Container,
    samples: str | Sequence[str] | None = None,
    *,
    n_genes: int = 15,
    layer: str | None = None,
    panel_size: Inches | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    ax: AxesLike | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw observed against fitted expression, and name the genes most in excess.

    Those genes point to a type that the reference lacks. The values are those of :func:`scadroit.get.residuals`.

    Parameters
    ----------
    data: {data_result}
    samples
        Names of the rows to add up. By default, all.
    n_genes
        Number of genes to name.
    layer: {layer_moved}
    ax
        Two axes, or one for the scatter plot alone, which then lists the names.
    panel_size, key, mod, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown. Otherwise the axes of the scatter plot and of the named genes.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> sa.pl.fit(bulk, show=False)[0].get_ylabel()
    'Observed (CPM)'
    """
    if n_genes < 1:
        raise ValueError(f"n_genes={n_genes} names no gene. Pass 1 or more.")
    genes = get.residuals(data, samples, layer=layer, key=key, mod=mod)
    excess, names = genes.iloc[:n_genes], [str(name) for name in genes.index[:n_genes]]
    single = ax is not None and np.size(np.array(ax, dtype=object)) == 1
    size = panel_size or (2.4, max(3.2, 0.15 * len(names)))
    canvas = open_canvas(ax, 1 if single else 2, size, gap=(1.0, 0), widths=[2, 1])

    points = canvas.axes[0]
    layers = {"Other genes": (genes[~genes["used"]], _UNUSED), "Fitted genes": (genes[genes["used"]], _USED)}
    for label, (part, color) in layers.items():
        if len(part):
            points.scatter(part["fitted"], part["observed"], 4, color, linewidths=0, rasterized=True, label=label)
    points.scatter(excess["fitted"], excess["observed"], 14, _EXCESS, linewidths=0, label="Most in excess")
    limits = (-0.3, 2 * genes[["observed", "fitted"]].to_numpy().max())
    points.plot(limits, limits, color="0.3", linewidth=0.7, linestyle="--")
    points.set_xscale("symlog", linthresh=1, linscale=0.5)
    points.set_yscale("symlog", linthresh=1, linscale=0.5)
    points.set(xlim=limits, ylim=limits, xlabel="Fitted from the reference (CPM)", ylabel="Observed (CPM)")
    points.legend(loc="lower right", fontsize="x-small", frameon=False, markerscale=2, handletextpad=0)
    if isinstance(samples, str):
        add_title(points, samples)

    if single:
        points.annotate(
            "\n".join(names),
            (1.03, 1),
            xycoords="axes fraction",
            va="top",
            color=_EXCESS,
            fontsize="x-small",
            parse_math=False,
        )
    else:
        bars = canvas.axes[1]
        bars.barh(range(len(names)), excess["excess"], color=_EXCESS)
        name_rows(bars, names)
        bars.set_xlabel("Excess (log2 ratio)")
    return canvas.finish(show)
