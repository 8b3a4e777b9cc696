from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from scadroit._messages import MissingError, choices
from scadroit.pl._canvas import Drawn, Inches, open_canvas
from scadroit.pl._guides import add_title, name_columns, name_rows


def cross_validation(
    table: pd.DataFrame | tuple[pd.DataFrame, AnnData],
    metric: str = "rmse",
    *,
    panel_size: Inches | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Draw one score of :func:`~scadroit.tl.cross_validate` for every method and cell type.

    Darker cells hold larger values. Beside a type stands the one that the first method confuses it with.

    Parameters
    ----------
    table
        What :func:`~scadroit.tl.cross_validate` returns.
    metric
        Column to draw, such as `"rmse"`, `"pearson"` or `"auc"`.
    panel_size, ax, show
        As in :func:`spatial_pie`.

    Returns
    -------
    `None` if the figure is shown, and otherwise its axes.

    Examples
    --------
    >>> import scadroit as sa
    >>> table = sa.tl.cross_validate(sa.datasets.pancreas_cells(), "cell_type", sample_key="donor", methods="nnls")
    >>> sa.pl.cross_validation(table, show=False).get_yticklabels()[0].get_text()
    'overall'
    """
    table = table[0] if isinstance(table, tuple) else table
    if not isinstance(table, pd.DataFrame) or not {"method", "cell_type"} <= set(table.columns) or table.empty:
        raise TypeError("Pass the table that scadroit.tl.cross_validate returns, with its 'method' and 'cell_type'.")
    if metric not in (scores := table.select_dtypes("number").columns):
        raise MissingError(f"metric={metric!r} is no score in the table. Choose from {choices(metric, scores)}.")
    methods, types = table["method"].unique(), table["cell_type"].unique()
    values = table.groupby(["cell_type", "method"])[metric].first().unstack().loc[types, methods].to_numpy(np.float64)

    canvas = open_canvas(ax, 1, panel_size or (0.8 * len(methods), 0.22 * len(types)))
    (ax,) = canvas.axes
    mesh = ax.pcolormesh(*(np.arange(-0.5, n) for n in values.shape[::-1]), values, cmap="Blues", edgecolors="white")
    for (row, column), value in np.ndenumerate(values):
        text = "n/a" if np.isnan(value) else f"{value:.3f}" if abs(value) < 1 else f"{value:.4g}"
        color = "white" if np.isfinite(value) and np.asarray(mesh.norm(value)) > 0.6 else "black"
        ax.text(column, row, text, color=color, fontsize="x-small", ha="center", va="center")
    name_columns(ax, range(len(methods)), [str(method) for method in methods])
    name_rows(ax, [str(name) for name in types])
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    first = table[table["method"] == methods[0]].reindex(columns=["cell_type", "confused_with"]).dropna()
    for row, other in zip(pd.Index(types).get_indexer(first["cell_type"]), first["confused_with"], strict=True):
        ax.text(len(methods) - 0.4, row, f"confused with {other}", fontsize="x-small", va="center", parse_math=False)
    add_title(ax, metric.upper() if metric in {"mae", "mse", "rmse", "auc"} else metric.replace("_", " ").capitalize())
    return canvas.finish(show)
