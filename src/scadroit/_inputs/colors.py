"""A colour for each cell type."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

OTHER_COLOR, UNEXPLAINED_COLOR = "#d4d4d4", "#595959"


def default_colors(n: int) -> np.ndarray:
    """Give places in the default palette, as `"C0"`, `"C1"` and so on, so that only drawing has to import Scanpy."""
    return np.array([f"C{k}" for k in range(n)], dtype=object)


def for_drawing(colors: Iterable[str]) -> list[str]:
    """Look up places in the default palette, which is Scanpy's for 20 categories and then that for 102."""
    from scanpy import pl

    palettes = getattr(pl, "legacy", pl).palettes  # moved in Scanpy 1.13
    palette = [*palettes.default_20, *palettes.default_102]
    return [palette[int(color[1:]) % len(palette)] if re.fullmatch(r"C\d+", color) else color for color in colors]


def category_colors(n_categories: int, used: np.ndarray, stored: Any) -> np.ndarray:
    """Give the colours of the `used` categories: Scanpy's `uns["<key>_colors"]` if it covers them all."""
    if stored is None or isinstance(stored, Mapping) or len(stored) < n_categories:
        return default_colors(n_categories)[used]
    colors = [stored[k] for k in used]
    if not all(isinstance(color, str) for color in colors):
        from matplotlib.colors import to_hex

        colors = [to_hex(color) for color in colors]
    return np.array([str(color) for color in colors], dtype=object)
