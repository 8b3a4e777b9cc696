"""Slides with given proportions, and ways to read a figure as its viewer does."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

PRIMARIES = {"A": "#ff0000", "B": "#00ff00", "C": "#0000ff"}


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def slide(positions, shares, types="ABC", **library):
    """Spots that hold nothing but proportions and coordinates, and a `library` if one is given."""
    shares = np.broadcast_to(np.array(shares, float), (len(positions), len(types)))
    adata = ad.AnnData(obs=pd.DataFrame(index=[f"spot{i}" for i in range(len(positions))]))
    adata.obsm["spatial"] = np.array(positions)
    adata.obsm["proportions"] = pd.DataFrame(shares.copy(), adata.obs_names, list(types))
    if library:
        adata.uns["spatial"] = library
    return adata


def grid(n, spacing=10):
    return spacing * np.indices((n, n), float).reshape(2, -1).T


def library(mark, diameter=200, **scales):
    """White images of a 2,000 by 1,000 slide, each with one black pixel at `mark`."""
    images = {}
    for name, scale in scales.items():
        images[name] = np.ones((round(1000 * scale), round(2000 * scale), 3))
        images[name][round(mark[1] * scale), round(mark[0] * scale)] = 0
    factors = {f"tissue_{name}_scalef": scale for name, scale in scales.items()}
    return {"images": images, "scalefactors": factors | {"spot_diameter_fullres": diameter}}


def render(ax):
    """The figure's pixels, from the top down, as RGB from 0 to 1."""
    ax.figure.canvas.draw()
    return np.asarray(ax.figure.canvas.buffer_rgba())[..., :3] / 255


def pixels_of(ax, color):
    """The (x, y) of the pixels inside the axes that have this colour, with y down."""
    image = render(ax)
    y, x = np.nonzero((abs(image - to_rgb(color)) < 0.3).all(axis=2))
    box = ax.get_window_extent()
    inside = (x > box.x0) & (x < box.x1) & (len(image) - y > box.y0) & (len(image) - y < box.y1)
    return np.column_stack([x, y])[inside]


def colors_at(ax, points):
    """The colours that are seen at these data coordinates."""
    image = render(ax)
    x, y = ax.transData.transform(points).T
    return image[(len(image) - y).astype(int), x.astype(int)]


def offset_from_mark(ax, color="red"):
    """How far, in screen pixels, the shape of this colour lies from the black mark below it."""
    shape = pixels_of(ax, color).mean(axis=0)
    for collection in ax.collections:
        collection.set_visible(False)
    return np.linalg.norm(shape - pixels_of(ax, "black").mean(axis=0))


def legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def legend_colors(ax):
    handles = ax.get_legend().legend_handles
    return {label: handle.get_facecolor()[:3] for label, handle in zip(legend_labels(ax), handles, strict=True)}


def is_unclipped(figure):
    figure.canvas.draw()
    content, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    return page.contains(*content.p0) and page.contains(*content.p1)
