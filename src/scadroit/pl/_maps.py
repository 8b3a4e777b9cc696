"""What pie and scatter maps share: the size and place of spots on a panel, and the tissue behind them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D, Bbox
from scipy.spatial import KDTree

from scadroit._spatial.elements import read_slides
from scadroit._spatial.slides import Request, Slide
from scadroit._storage.results import Result
from scadroit.pl._canvas import Inches, inches

type Crop = tuple[float, float, float, float]

_PATCH = 5000  # spots from which the spacing is measured


@dataclass(frozen=True)
class Map:
    """The spots of a slide that have an estimate and lie in view, in pixels of the image shown."""

    name: str
    rows: np.ndarray
    centers: np.ndarray
    diameter: float
    spacing: float
    square: bool
    angle: float
    """By how much a square grid is turned against the axes, in radians."""
    view: Bbox
    image: np.ndarray | None

    def pixels_per_unit(self, ax: Axes) -> float:
        """Give the scale at which the map fills a panel."""
        return float((inches(ax) * ax.figure.dpi / self.view.size).min())

    def draw_tissue(self, ax: Axes, img_alpha: float) -> None:
        """Draw the image, and set the view with y pointing down."""
        if self.image is not None:
            ax.imshow(self.image, cmap="gray", origin="upper", alpha=None if img_alpha == 1 else img_alpha, zorder=0)
        ax.set(xlim=(self.view.x0, self.view.x1), ylim=(self.view.y1, self.view.y0), xticks=[], yticks=[])
        ax.set_aspect("equal", adjustable="box")
        ax.spines[:].set_visible(False)


def read_maps(result: Result, request: Request, crop: Crop | None, size: float, spot_size: float | None) -> list[Map]:
    """Lay out each slide."""
    if not size > 0 or not (spot_size is None or spot_size > 0):
        raise ValueError("size= and spot_size= must be positive. Leave them out to draw spots at their true size.")
    if crop is not None and (np.shape(crop) != (4,) or not (crop[0] < crop[2] and crop[1] < crop[3])):
        raise ValueError(f"crop_coord={crop} must be (left, top, right, bottom), with left < right and top < bottom.")
    estimated = (result.proportions.to_numpy(np.float64) > 0).any(axis=1)
    slides = read_slides(result.target, request)
    if len(slides) == 1 and request.library_key is None:
        _refuse_piled_libraries(result, slides[0])
    maps = [_lay_out(slide, estimated[slide.rows], crop, size, spot_size) for slide in slides]
    if crop is not None and not any(len(one.rows) for one in maps):
        positions = np.concatenate([slide.positions for slide in slides])
        extent = ", ".join(f"{value:g}" for value in [*np.nanmin(positions, axis=0), *np.nanmax(positions, axis=0)])
        raise ValueError(f"No spot with an estimate lies in crop_coord={crop}. The spots span ({extent}).")
    return maps


def map_size(maps: Sequence[Map], longest: float) -> Inches:
    """Give a panel size that suits the shape of the slides."""
    width, height = longest * np.max([np.divide(one.view.size, max(one.view.size)) for one in maps], axis=0)
    return max(width, 0.5), max(height, 0.5)


def _refuse_piled_libraries(result: Result, slide: Slide) -> None:
    """Refuse to draw on top of each other the spots that were fitted as separate slides."""
    column = result.record.get("params", {}).get("library_key")
    if column not in result.target.obs_columns:
        return
    groups = pd.DataFrame(slide.positions).groupby(
        result.target.obs_column(column, "library_key").to_numpy()[slide.rows]
    )
    boxes = [Bbox(corners) for corners in np.stack([groups.min(), groups.max()], axis=1)]
    if any(first.fully_overlaps(second) for first, second in combinations(boxes, 2)):
        raise ValueError(
            f"The spots were fitted as several slides, whose coordinates overlap. Pass library_key={column!r} for a "
            "panel each."
        )


def _lay_out(slide: Slide, estimated: np.ndarray, crop: Crop | None, size: float, spot_size: float | None) -> Map:
    to_pixels = Affine2D(None if slide.image is None else slide.image.to_pixels)
    scale = np.sqrt(abs(np.linalg.det(to_pixels.get_matrix())))
    centers = to_pixels.transform(slide.positions)
    placed = np.isfinite(centers[:, 0] + centers[:, 1])
    if not placed.any():
        raise ValueError(f"No spot of the slide {slide.name!r} has coordinates. Fill them in, or drop the slide.")
    known = spot_size or slide.diameter
    spacing, angle = _measure_grid(centers[placed]) or (scale * (known or 1), None)
    square = slide.square or (angle is not None and (known is None or abs(known * scale / spacing - 1) < 0.05))
    diameter = size * (known * scale if known else spacing * (1 if square else 0.9))
    shown = placed & estimated
    if crop is None:
        x, y = centers[shown if shown.any() else placed].T
        view = Bbox.from_extents(x.min(), y.min(), x.max(), y.max())
        view = view.padded(0.75 * diameter + 0.015 * max(view.size))
    else:
        corners = to_pixels.transform(Bbox.from_extents(*crop).corners())
        view = Bbox([corners.min(axis=0), corners.max(axis=0)])
        shown &= ((centers > view.p0 - diameter / 2) & (centers < view.p1 + diameter / 2)).all(axis=1)
    image = None if slide.image is None else slide.image.pixels
    return Map(slide.name, slide.rows[shown], centers[shown], diameter, spacing, square, angle or 0.0, view, image)


def _measure_grid(centers: np.ndarray) -> tuple[float, float | None] | None:
    """Give the usual distance to the nearest spot and, if the spots lie on a square grid, its angle."""
    if len(centers) > _PATCH:
        offsets = abs(centers - centers[len(centers) // 2])
        centers = centers[np.argpartition(np.maximum(*offsets.T), _PATCH)[:_PATCH]]
    centers = np.unique(centers, axis=0)
    if len(centers) < 2:
        return None
    distances, neighbours = KDTree(centers).query(centers, k=[2, 3] if len(centers) > 2 else [2])
    steps = (centers[neighbours] - centers[:, None]) @ np.array([1, 1j])
    # Steps along a square grid differ by right angles, so their fourth powers all point one way.
    direction = np.mean((steps / distances) ** 4)
    on_grid = abs(direction) > 0.9 and len(centers) >= 9
    return float(np.median(distances[:, 0])), float(np.angle(direction) / 4) if on_grid else None
