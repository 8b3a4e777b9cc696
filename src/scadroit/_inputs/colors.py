"""A colour for each cell type."""

from collections.abc import Mapping
from typing import Any

import numpy as np

OTHER_COLOR = "#d4d4d4"

# Okabe and Ito's colours and three of Paul Tol's, which readers with a colour vision deficiency can tell apart.
_FIRST = ("0072b2", "e69f00", "009e73", "d55e00", "56b4e9", "332288", "f0e442", "cc79a7", "882255", "117733")
_LINEAR_RGB_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_CONES_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
_HUE_WEIGHT = np.array([1, 2, 2])  # small patches are told apart by hue more than by lightness


def default_colors(n: int) -> np.ndarray:
    """Give `n` distinct colours as hex strings. The first ones do not depend on `n`.

    After ten fixed colours, each is the one that looks least like all before it and the grey of "other".
    """
    colors = [f"#{color}" for color in _FIRST[:n]]
    if n > len(colors):
        candidates = 17 * np.indices((16, 16, 16)).reshape(3, -1).T
        lightness, a, b = _oklab(candidates).T
        chroma = np.hypot(a, b)
        neon = (chroma > 0.2) | ((lightness > 0.78) & (chroma > 0.12))  # which cannot be printed
        candidates = candidates[(lightness > 0.3) & (lightness < 0.92) & (chroma > 0.05) & ~neon]
        places = _oklab(candidates) * _HUE_WEIGHT
        taken = _oklab(np.array([list(bytes.fromhex(color[1:])) for color in [*colors, OTHER_COLOR]])) * _HUE_WEIGHT
        distances = np.linalg.norm(places[:, None] - taken, axis=2).min(axis=1)
        while len(colors) < n:
            best = distances.argmax()
            colors.append("#" + bytes(candidates[best].tolist()).hex())
            distances = np.minimum(distances, np.linalg.norm(places - places[best], axis=1))
    return np.array(colors, dtype=object)


def _oklab(rgb: np.ndarray) -> np.ndarray:
    """Convert 8-bit sRGB to Ottosson's Oklab, in which distance follows perceived difference."""
    unit = rgb / 255
    linear = np.where(unit <= 0.04045, unit / 12.92, ((unit + 0.055) / 1.055) ** 2.4)
    return np.cbrt(linear @ _LINEAR_RGB_TO_CONES.T) @ _CONES_TO_OKLAB.T


def category_colors(n_categories: int, used: np.ndarray, stored: Any) -> np.ndarray:
    """Give the colours of the `used` categories: Scanpy's `uns["<key>_colors"]` if it covers them all."""
    if stored is None or isinstance(stored, Mapping) or len(stored) < n_categories:
        return default_colors(len(used))
    colors = [stored[k] for k in used]
    if not all(isinstance(color, str) for color in colors):
        from matplotlib.colors import to_hex

        colors = [to_hex(color) for color in colors]
    return np.array([str(color) for color in colors], dtype=object)
