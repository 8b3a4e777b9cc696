"""Legends, colour bars and titles. The user's names are never read as mathematics."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import ceil

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from scadroit.pl._canvas import inches

_LEGEND_ROW = 1.45  # font sizes
_MIN_LEGEND_ROWS = 12
_COLORBAR = "scadroit colour bar"
_LETTER_WIDTH = 0.58  # font sizes, on average


def font_inches(size: str) -> float:
    """Give the height of a named font size."""
    return FontProperties(size=size).get_size_in_points() / 72


def text_inches(names: Iterable[str], size: str) -> float:
    """Estimate the width of the longest name."""
    return max(map(len, names), default=0) * _LETTER_WIDTH * font_inches(size)


def swatches(colors: Iterable[str]) -> list[Artist]:
    """Give a legend handle for each colour."""
    return [Patch(facecolor=color, linewidth=0) for color in colors]


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], part: float = 1) -> None:
    """Put a legend to the right of a panel, or of its upper `part`, in as many columns as that height calls for."""
    if not handles:
        return
    size = "small" if len(labels) <= 24 else "x-small"
    n_rows = max(int(part * inches(ax)[1] / (_LEGEND_ROW * font_inches(size))), _MIN_LEGEND_ROWS)
    legend = ax.legend(
        handles,
        labels,
        loc="center left",
        ncols=ceil(len(labels) / n_rows),
        fontsize=size,
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        handlelength=1,
        handleheight=1,
        handletextpad=0.5,
        labelspacing=0.3,
        columnspacing=1,
    )
    legend.set_bbox_to_anchor((1, 1 - part / 2), ax.transAxes + ScaledTranslation(0.12, 0, ax.figure.dpi_scale_trans))
    for text in legend.get_texts():
        text.set_parse_math(False)


def add_colorbar(ax: Axes, scale: ScalarMappable, label: str) -> None:
    """Put a slim colour bar to the right of a panel."""
    width, height = inches(ax)
    length = min(0.8, 1.6 / height)
    for earlier in [child for child in ax.child_axes if child.get_label() == _COLORBAR]:
        earlier.remove()
    bar_ax = ax.inset_axes((1 + 0.07 / width, (1 - length) / 2, 0.09 / width, length), label=_COLORBAR)
    bar_ax.grid(visible=False)
    above = np.fmax.reduce(np.asarray(scale.get_array(), float), axis=None, initial=-np.inf) > scale.norm.vmax
    bar = ax.figure.colorbar(scale, cax=bar_ax, ticks=MaxNLocator(4), extend="max" if above else "neither")
    bar.set_label(label, fontsize="small", parse_math=False)
    bar_ax.tick_params(labelsize="x-small", length=2, pad=2)
    bar.outline.set_linewidth(0.4)


def add_title(ax: Axes, text: str, detail: str = "") -> None:
    """Name a panel, on several lines if the name would reach the next one, with any `detail` in small type."""
    n_letters = max(int((inches(ax)[0] + 0.3) / (_LETTER_WIDTH * font_inches("medium"))), 8)
    lines = [line if len(line) <= n_letters else textwrap.fill(line, n_letters) for line in text.split("\n")]
    pad = 4 + 72 * 1.25 * font_inches("small") * len(detail.splitlines())
    if detail:
        place: dict = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center", "va": "bottom"}
        ax.annotate(detail, (0.5, 1), (0, 2), fontsize="small", parse_math=False, **place)
    # A fixed height spares Matplotlib from measuring the whole panel at every draw.
    ax.set_title("\n".join(lines), fontsize="medium", parse_math=False, y=1, pad=pad + 2 * bool(detail))


def add_note(ax: Axes, text: str) -> None:
    """Say below a map how it was drawn."""
    n_letters = max(int(inches(ax)[0] / (_LETTER_WIDTH * font_inches("x-small"))), 20)
    ax.set_xlabel(textwrap.fill(text, n_letters), fontsize="x-small", loc="left", parse_math=False)


def name_columns(
    ax: Axes, positions: Sequence[float], names: Sequence[str], size: str = "small", axis: Axis | None = None
) -> None:
    """Write names along the x axis or another `axis` parallel to it, upright if they would touch."""
    widest = text_inches(names, size)
    steps = [b - a for a, b in pairwise(positions)]
    left, right = ax.get_xlim()
    room = inches(ax)[0] * min(steps, default=right - left) / (right - left)
    rotation = 0 if widest < 0.95 * room else 90
    (axis or ax.xaxis).set_ticks(positions, names, rotation=rotation, fontsize=size, parse_math=False)


def name_rows(ax: Axes, names: Sequence[str], size: str = "small") -> None:
    """Write a name at each whole number of the y axis, from the top down."""
    ax.set_yticks(range(len(names)), names, fontsize=size, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
