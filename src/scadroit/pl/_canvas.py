"""The panels of a figure, their size, and how they are shown and saved."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

type AxesLike = Axes | Sequence[Axes] | np.ndarray
type Drawn = Axes | list[Axes] | None
type Inches = tuple[float, float]

_MIN_DPI = 150
_MARGIN = 0.08  # inches
_AXIS_ROOM = 0.5  # inches that a neighbouring panel needs for its y axis


@dataclass(frozen=True)
class Canvas:
    """Axes to draw on. In a figure of our own, the panels keep their size and the figure grows around them."""

    axes: list[Axes]
    n_columns: int
    own: bool

    @property
    def figure(self) -> Figure:
        """The figure that is saved."""
        return cast("Figure", self.axes[0].get_figure(root=True))

    @property
    def top_right(self) -> Axes:
        """The panel that a shared legend stands beside."""
        return self.axes[self.n_columns - 1]

    def label(self, x: str, y: str) -> None:
        """Name the axes of the outer panels."""
        for k, ax in enumerate(self.axes):
            if not self.own or k + self.n_columns >= len(self.axes):
                ax.set_xlabel(x, parse_math=False)
            if not self.own or k % self.n_columns == 0:
                ax.set_ylabel(y, parse_math=False)

    def finish(self, show: bool | None) -> Drawn:
        """Make room for labels and legends. Then show the figure, or give its axes."""
        if self.own:
            _fit_figure(self.figure)
        elif self.figure.get_layout_engine() is None:
            for ax in self.axes:
                _keep_inside(ax, self.figure)
        if "savefig" not in vars(self.figure):
            vars(self.figure)["savefig"] = partial(_save_with_editable_text, self.figure)
        if show is None:
            show = self.own and ("scanpy" not in sys.modules or sys.modules["scanpy"].settings.autoshow)
        if not show:
            return self.axes[0] if len(self.axes) == 1 else self.axes
        import matplotlib.pyplot as plt

        plt.show()
        return None


def open_canvas(
    ax: AxesLike | None,
    n_panels: int,
    size: Inches,
    *,
    ncols: int | None = None,
    gap: Inches = (0.6, 0.65),
    widths: Sequence[float] | None = None,
) -> Canvas:
    """Take the user's axes, or make a grid of panels of this size. A single row may differ in `widths`."""
    if ax is not None:
        axes = list(np.ravel(np.array(ax, dtype=object)))
        if len(axes) != n_panels:
            raise ValueError(
                f"This figure has {n_panels} panels, but ax= holds {len(axes)}. Pass one Axes for each panel, choose "
                "fewer panels, or leave ax= out."
            )
        return Canvas(axes, n_panels, own=False)
    if ncols is not None and ncols < 1:
        raise ValueError(f"ncols={ncols} leaves no room for a panel. Pass 1 or more.")
    if not all(side > 0 for side in size):
        raise ValueError(f"panel_size={size} needs a positive width and height, in inches.")
    import matplotlib.pyplot as plt

    n_columns = min(n_panels, ncols or ceil(n_panels / ceil(n_panels / max(4, ceil(n_panels**0.5)))))
    gap = (gap[0] * font_scale(), gap[1] * font_scale())
    shape = np.array([n_columns, ceil(n_panels / n_columns)])
    figure = plt.figure(
        figsize=tuple(shape * size + (shape - 1) * gap), dpi=max(mpl.rcParams["figure.dpi"], _MIN_DPI), layout="none"
    )
    figure.subplots_adjust(0, 0, 1, 1, gap[0] / size[0], gap[1] / size[1])
    grid = figure.add_gridspec(shape[1], shape[0], width_ratios=widths)
    axes = [figure.add_subplot(grid[k]) for k in range(n_panels)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(visible=False)
        panel.tick_params(labelsize="small")
    return Canvas(axes, n_columns, own=True)


def font_scale() -> float:
    """Give how much larger than Matplotlib's default the text is, as after `scanpy.set_figure_params`."""
    return max(mpl.rcParams["font.size"] / 10, 1)


def inches(ax: Axes) -> np.ndarray:
    """Give the width and height that are set aside for a panel."""
    return np.divide(ax.get_position(original=True).transformed(ax.figure.transSubfigure).size, ax.figure.dpi)


def _fit_figure(figure: Figure) -> None:
    panels = figure.get_size_inches().copy()
    tight = figure.get_tightbbox()
    # Text is a few percent wider at some resolutions, which adds up over a wide legend.
    content = tight.padded(_MARGIN + 0.07 * max(tight.x1 - panels[0], 0), _MARGIN)
    figure.set_size_inches(*content.size)
    (left, bottom), (right, top) = -content.p0 / content.size, (panels - content.p0) / content.size
    figure.subplots_adjust(left, bottom, right, top)


def _keep_inside(ax: Axes, figure: Figure) -> None:
    """Shrink the user's axes by as much as their labels and legend stick out of the figure or into the next panel."""
    page, to_pixels = figure.bbox.padded(-2), ax.figure.transSubfigure
    own = ax.get_window_extent()
    neighbours = [other.get_window_extent() for other in figure.axes]
    beside = [box.x0 for box in neighbours if box.x0 >= own.x1 and box.y0 < own.y1 and box.y1 > own.y0]
    page.x1 = min([page.x1, *(left - _AXIS_ROOM * font_scale() * figure.dpi for left in beside)])
    box = ax.get_position(original=True).transformed(to_pixels)
    smallest = np.divide(box.size, 3)
    for _ in range(6):  # axes of fixed aspect move by less than their box shrinks
        if (content := ax.get_tightbbox()) is None:
            return
        low, high = box.p0 + np.maximum(page.p0 - content.p0, 0), box.p1 - np.maximum(content.p1 - page.p1, 0)
        if np.allclose(high - low, box.size, atol=1) or (high - low < smallest).any():
            return
        box = Bbox([low, high])
        ax.set_position(box.transformed(to_pixels.inverted()))
        ax.set_in_layout(True)  # which set_position turns off


def _save_with_editable_text(figure: Figure, fname: Any, **options: Any) -> None:
    """Stand in for `savefig`, as Matplotlib has only global settings for fonts and reads them on saving."""
    from matplotlib.backends.backend_pdf import PdfPages

    # PdfPages embeds its fonts when it is closed, and they must be of the type that the pages were written for.
    pdf_type = mpl.rcParams["pdf.fonttype"] if isinstance(fname, PdfPages) else 42
    with mpl.rc_context({"svg.fonttype": "none", "pdf.fonttype": pdf_type, "ps.fonttype": 42}):
        type(figure).savefig(figure, fname, **options)
