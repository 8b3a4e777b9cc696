"""The layout of the simulated slide, in full-resolution pixels."""

from typing import Any

import numpy as np
import pandas as pd

_SIZE = np.array([3600, 2800])
_SPACING, _DIAMETER, _IMAGE_SCALE = 100, 55, 0.125  # spots as on Visium, at one pixel per micrometre
_ISLETS = np.array([[1000, 850, 380], [2550, 800, 260], [2350, 2000, 420], [850, 1950, 200]])  # x, y, radius
_STAINS = np.array([[214, 170, 205], [246, 222, 230], [238, 208, 222], [190, 165, 210], [244, 200, 205]])

REGIONS = pd.DataFrame.from_dict(
    {
        "exocrine": {
            "acinar": 0.86,
            "ductal": 0.05,
            "quiescent_stellate": 0.04,
            "endothelial": 0.04,
            "macrophage": 0.01,
        },
        "islet core": {"beta": 0.76, "alpha": 0.08, "delta": 0.08, "endothelial": 0.08},
        "islet mantle": {"alpha": 0.55, "beta": 0.12, "delta": 0.2, "gamma": 0.13},
        "duct": {"ductal": 0.9, "activated_stellate": 0.06, "macrophage": 0.04},
        "stroma": {"activated_stellate": 0.5, "quiescent_stellate": 0.15, "endothelial": 0.2, "macrophage": 0.15},
    },
    orient="index",
).loc[["exocrine", "islet core", "islet mantle", "duct", "stroma"]]


def _inside(distance: np.ndarray) -> np.ndarray:
    """Fade from 1 to 0 as a signed distance crosses an edge."""
    return (1 - np.tanh(distance / 25)) / 2


def _edge_distance(points: np.ndarray) -> np.ndarray:
    x, y = ((points - _SIZE / 2) / (_SIZE / 2)).T
    return 1400 * (np.hypot(x, y) - 0.92 - 0.04 * np.sin(3 * np.arctan2(y, x)))


def spot_positions() -> np.ndarray:
    """Give the points of a hexagonal grid that lie on the tissue."""
    row, column = np.indices(_SIZE[::-1] // 80).reshape(2, -1)
    points = np.column_stack([(column + row % 2 / 2) * _SPACING, row * _SPACING * np.sqrt(3) / 2])
    return points[_edge_distance(points) < -_DIAMETER]


def region_weights(points: np.ndarray) -> np.ndarray:
    """Give how much each point belongs to each of `REGIONS`."""
    x, y = points.T
    to_islet = (np.linalg.norm(points[:, None] - _ISLETS[:, :2], axis=2) - _ISLETS[:, 2]).min(axis=1)
    main_duct = abs(y - 1400 - 130 * np.sin(x / 420) + 0.1 * (x - 1800))
    branch = np.maximum(abs(x - 1800 - 110 * np.sin(y / 260)) + 25, y - 1400)
    to_duct = np.minimum(main_duct, branch)
    islet, core, duct, stroma = _inside(to_islet), _inside(to_islet + 90), _inside(to_duct - 75), _inside(to_duct - 140)
    outside = 1 - islet
    return np.column_stack([outside * (1 - stroma), core, islet - core, outside * duct, outside * (stroma - duct)])


def library() -> dict[str, Any]:
    """Give a drawn image and its scale factors, as Squidpy stores them."""
    width, height = (_SIZE * _IMAGE_SCALE).astype(int)
    pixels = np.indices((height, width)).reshape(2, -1)[::-1].T / _IMAGE_SCALE
    tissue = _inside(_edge_distance(pixels))[:, None]
    image = tissue * (region_weights(pixels) @ _STAINS) + (1 - tissue) * 250
    return {
        "images": {"hires": image.reshape(height, width, 3).astype(np.uint8)},
        "scalefactors": {"tissue_hires_scalef": _IMAGE_SCALE, "spot_diameter_fullres": float(_DIAMETER)},
    }
