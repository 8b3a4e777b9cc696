"""A colour for each cell type."""

import colorsys
from collections.abc import Mapping
from typing import Any

import numpy as np


def default_colors(n: int) -> np.ndarray:
    """Give `n` distinct colours as hex strings. The first ones do not depend on `n`."""
    golden = (np.sqrt(5) - 1) / 2
    shades = [
        colorsys.hsv_to_rgb((0.58 + k * golden) % 1, (0.8, 0.5, 0.9)[k % 3], (0.85, 0.95, 0.6)[k % 3]) for k in range(n)
    ]
    return np.array(["#" + bytes(round(255 * channel) for channel in shade).hex() for shade in shades], dtype=object)


def category_colors(n_categories: int, used: np.ndarray, stored: Any) -> np.ndarray:
    """Give the colours of the `used` categories: Scanpy's `uns["<key>_colors"]` if it covers them all."""
    if stored is None or isinstance(stored, Mapping) or len(stored) < n_categories:
        return default_colors(len(used))
    colors = [stored[k] for k in used]
    if not all(isinstance(color, str) for color in colors):
        from matplotlib.colors import to_hex

        colors = [to_hex(color) for color in colors]
    return np.array([str(color) for color in colors], dtype=object)
