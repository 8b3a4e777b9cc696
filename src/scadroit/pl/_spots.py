"""Draw spots or bins in one colour each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import Collection, EllipseCollection, PolyCollection
from matplotlib.colors import Colormap, Normalize
from matplotlib.image import AxesImage

from scadroit.pl._maps import Map

_MAX_SHAPES = 20_000  # more are painted into an image
_MIN_SIDE, _MAX_SIDE = 1500, 3000  # pixels of that image


@dataclass(frozen=True)
class Spots:
    """The shapes of a map, which all its panels share."""

    layout: Map
    square: bool

    def draw(self, ax: Axes, values: np.ndarray, cmap: Colormap, norm: Normalize, alpha: float) -> ScalarMappable:
        """Colour each spot by its value."""
        if len(values) <= _MAX_SHAPES:
            shapes = self._shapes(ax)
            shapes.set(array=values, cmap=cmap, norm=norm, alpha=alpha, linewidth=0, snap=False)
            return ax.add_collection(shapes, autolim=False)
        owners, pixel = self._painted
        (left, top), (height, width) = self.layout.view.p0, owners.shape
        extent = (left, left + width * pixel, top + height * pixel, top)
        scale = ScalarMappable(norm, cmap)
        scale.set_array(values)
        colors = np.append(scale.to_rgba(values, alpha, bytes=True), np.zeros((1, 4), np.uint8), axis=0)
        image = AxesImage(ax, origin="upper", extent=extent, zorder=1)
        image.set_data(colors.view(np.uint32)[owners].view(np.uint8))
        ax.add_image(image)
        return scale

    def _shapes(self, ax: Axes) -> Collection:
        centers, diameter = self.layout.centers, self.layout.diameter
        if not self.square:
            return EllipseCollection(diameter, diameter, 0, units="xy", offsets=centers, offset_transform=ax.transData)
        corners = diameter / 2 * np.exp(1j * self.layout.angle) * np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
        # Without antialiasing, no seams show between bins.
        return PolyCollection(list(centers[:, None] + np.column_stack([corners.real, corners.imag])), antialiased=False)

    @cached_property
    def _painted(self) -> tuple[np.ndarray, float]:
        """Give the spot that covers each pixel of an image of the view, or -1, and the size of a pixel."""
        layout = self.layout
        longest = max(layout.view.size)
        pixel = float(np.clip(layout.diameter / 1.5, longest / _MAX_SIDE, longest / _MIN_SIDE))
        # Slightly enlarged, so that rounded coordinates leave no gaps between bins.
        radius = (0.53 if self.square else 0.5) * layout.diameter / pixel
        cos, sin = float(np.cos(layout.angle)), float(np.sin(layout.angle))
        reach = int(radius * (cos + abs(sin) if self.square else 1) + 0.5)
        border = 2 * reach + 2
        width, height = (ceil(side / pixel) + 2 * border for side in layout.view.size)
        x, y = ((layout.centers - layout.view.p0) / pixel + border).T
        column, row = x.astype(np.intp), y.astype(np.intp)
        dx, dy = (column + 0.5 - x).astype(np.float32), (row + 0.5 - y).astype(np.float32)
        home, owners = row * width + column, np.full(width * height, -1, np.int32)
        for right, down in product(range(-reach, reach + 1), repeat=2):
            u, v = dx + right, dy + down
            if self.square:
                inside = np.maximum(abs(u * cos + v * sin), abs(v * cos - u * sin)) <= radius
            else:
                inside = u * u + v * v <= radius**2
            spots = np.flatnonzero(inside)
            owners[home[spots] + down * width + right] = spots
        owners[home] = np.arange(len(home))  # a spot smaller than a pixel still shows
        return owners.reshape(height, width)[border:-border, border:-border], pixel
