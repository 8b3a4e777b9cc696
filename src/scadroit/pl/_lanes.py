"""Intervals below stacked bars: a lane for each type, in which all samples start from the same zero."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from scadroit.pl._canvas import font_scale, inches
from scadroit.pl._types import Types

LANE_INCHES, BARS_INCHES = 0.55, 3
_MAX_LANES = 12
_MIN_LANE_INCHES = 0.35


def choose_lanes(intervals: np.ndarray, ax: Axes | None) -> np.ndarray:
    """Give the types that get a lane, in the order of the legend: the largest, and as many as fit on `ax`."""
    lower, estimate, _ = intervals
    room = _MAX_LANES if ax is None else min(_MAX_LANES, int(2 / 3 * inches(ax)[1] / _MIN_LANE_INCHES))
    largest = np.argsort(-np.nansum(estimate, axis=0), kind="stable")
    return np.sort(largest[np.isfinite(lower).any(axis=0)[largest]][:room])[::-1]


def draw_lanes(ax: Axes, x: np.ndarray, width: float, intervals: np.ndarray, types: Types, lanes: np.ndarray) -> float:
    """Extend the axes below zero, and fill that part with the lanes. Give the share of the height left to the bars."""
    step = LANE_INCHES / BARS_INCHES
    depth, (left, right) = step * len(lanes) + 0.02, ax.get_xlim()
    ax.set(ylim=(-depth, 1), yticks=np.linspace(0, 1, 6))
    ax.spines["left"].set_bounds(0, 1)
    ax.yaxis.label.set_y(1 - 0.5 / (1 + depth))
    place: dict = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points", "va": "center"}
    ax.annotate("Intervals", (0, -depth / 2), (-25 * font_scale(), 0), ha="right", rotation=90, **place)
    points = 72 * inches(ax)[0] / (right - left) * width
    for number, k in enumerate(lanes, 1):
        lower, estimate, upper = intervals[:, :, k]
        box = (left, -0.02 - number * step, right - left, 0.8 * step)
        lane = ax.inset_axes(box, transform=ax.transData, label=types.labels[k])
        lane.vlines(x, lower, upper, types.colors[k], linewidths=min(0.85 * points, 6), capstyle="butt")
        lane.scatter(x, estimate, np.clip(points, 1, 3) ** 2, "black", linewidths=0, zorder=3, clip_on=False)
        lane.set(xlim=(left, right), ylim=(0, np.fmax.reduce(upper, initial=0.01)), xticks=[])
        lane.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        lane.tick_params(labelsize="xx-small", length=2)
        lane.grid(visible=False)
        lane.spines[["top", "right"]].set_visible(False)
        ax.annotate(types.labels[k], (1, box[1] + box[3] / 2), (9, 0), fontsize="small", parse_math=False, **place)
    return 1 / (1 + depth)
