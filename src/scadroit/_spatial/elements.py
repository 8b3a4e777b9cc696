"""Read slides from the elements that a SpatialData table annotates."""

from __future__ import annotations

import re
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from scadroit._inputs.containers import Target
from scadroit._messages import MissingError, listing, warn
from scadroit._spatial.slides import (
    Image,
    Request,
    Slide,
    read_positions,
    read_stored_slides,
    rows_by_slide,
    stored_libraries,
)

_MAX_IMAGE_SIDE = 4000


def read_slides(target: Target, request: Request) -> list[Slide]:
    """Read the slides from a table's own slots or, where the elements tell more, from those."""
    if not _elements_tell_more(target, request.spatial_key):
        return read_stored_slides(target, request)
    sdata, region_key = target.container, _annotation(target)["region_key"]
    rows = rows_by_slide(target, request.library_key or region_key)
    slides = []
    for name in request.chosen(list(rows)):
        regions = target.adata.obs[region_key].iloc[rows[name]].unique()
        if len(regions) > 1:
            raise ValueError(f"The slide {name!r} spans the elements {listing(regions)}. Leave library_key= out.")
        image = _image(sdata, regions[0], request.img_res_key) if request.img else None
        element, instances = _instances(target, regions[0], rows[name])
        system = next(iter(_affines(sdata[regions[0]])))
        slides.append(
            Slide(name, rows[name], _centers(element, instances, system), _diameter(element, system), image=image)
        )
    return slides


def all_positions(target: Target) -> np.ndarray | None:
    """Give each row's position in `obsm["spatial"]`, or else the centre of its shape, or else nothing."""
    if "spatial" in target.adata.obsm:
        return read_positions(target, "spatial", n_axes=None)
    if not _annotation(target):
        return None
    positions = np.empty((target.adata.n_obs, 2))
    for region, rows in rows_by_slide(target, _annotation(target)["region_key"]).items():
        positions[rows] = _centers(*_instances(target, region, rows), next(iter(_affines(target.container[region]))))
    return positions


def _annotation(target: Target) -> dict[str, Any]:
    """Give the table's link to its elements, if they are all in the container."""
    link = target.adata.uns.get("spatialdata_attrs", {}) if hasattr(target.container, "tables") else {}
    linked = link.get("region_key") and all(region in target.container for region in np.ravel(link["region"]))
    return link if linked else {}


def _elements_tell_more(target: Target, spatial_key: str) -> bool:
    if spatial_key != "spatial" or not _annotation(target):
        return False
    libraries = stored_libraries(target).values()  # spatialdata-io leaves only metadata there
    if "spatial" not in target.adata.obsm:
        return True
    if any(library.get("images") for library in libraries):
        return False
    return bool(target.container.images) or any(not library.get("scalefactors") for library in libraries)


def _affines(element: Any) -> dict[str, np.ndarray]:
    """Give an element's map into each of its coordinate systems. The first is "global", if it has that."""
    from spatialdata.transformations import get_transformation

    found = sorted(get_transformation(element, get_all=True).items(), key=lambda item: item[0] != "global")
    return {system: transformation.to_affine_matrix(("x", "y"), ("x", "y")) for system, transformation in found}


def _instances(target: Target, region: str, rows: np.ndarray) -> tuple[Any, np.ndarray]:
    """Give the element that holds these rows, and their ids in it.

    Xenium's table annotates a raster of a billion pixels, whose cells are far quicker to find among the outlines.
    """
    sdata, obs = target.container, target.adata.obs
    outlines = region.replace("labels", "boundaries")
    if region in sdata.labels and outlines in sdata.shapes and "cell_id" in obs:
        ids = obs["cell_id"].to_numpy()[rows]
        if pd.Index(ids).isin(sdata[outlines].index).all():
            return sdata[outlines], ids
    return sdata[region], obs[_annotation(target)["instance_key"]].to_numpy()[rows]


def _centers(element: Any, instances: np.ndarray, system: str) -> np.ndarray:
    from spatialdata import get_centroids

    return get_centroids(element, system).compute()[["x", "y"]].reindex(instances).to_numpy(np.float64)


def _diameter(element: Any, system: str) -> float | None:
    """Give the usual diameter of circles, or the side of a square as large as the usual polygon."""
    if not hasattr(element, "geom_type"):
        return None
    sizes = 2 * element["radius"] if element.geom_type.iloc[0] == "Point" else np.sqrt(element.area)
    return float(np.median(sizes) * np.sqrt(abs(np.linalg.det(_affines(element)[system]))))


def _image(sdata: Any, region: str, wanted: str | None) -> Image | None:
    if (choice := _choose_image(sdata, region, wanted)) is None:
        return None
    name, system = choice
    level = sdata.images[name]
    if hasattr(level, "children"):  # a pyramid, from fine to coarse
        levels = [next(iter(node.values())) for node in level.children.values()]
        level = next((one for one in levels if max(one.shape) <= _MAX_IMAGE_SIDE), levels[-1])
    step = ceil(max(level.shape) / _MAX_IMAGE_SIDE)
    channels = level.transpose("y", "x", "c")[step // 2 :: step, step // 2 :: step].to_numpy()
    is_colour = channels.shape[2] in {3, 4} and channels.dtype != np.uint16  # or else they are fluorescent stains
    pixels = channels[..., :3] if is_colour else channels.mean(axis=2)
    if pixels.dtype != np.uint8:
        pixels = (
            pixels.astype(np.float32) / max(pixels.max() if is_colour else np.quantile(pixels[::4, ::4], 0.999), 1)
        ).clip(max=1)
    of_region = _affines(sdata[region])
    to_level = (
        np.linalg.inv(_affines(level)[system]) @ of_region[system] @ np.linalg.inv(next(iter(of_region.values())))
    )
    # SpatialData counts from the corner of the first pixel, and Matplotlib from its centre.
    return Image(pixels, np.array([[1 / step, 0, -0.5], [0, 1 / step, -0.5], [0, 0, 1]]) @ to_level)


def _choose_image(sdata: Any, region: str, wanted: str | None) -> tuple[str, str] | None:
    """Give the image that belongs with a region, and a coordinate system that both are in."""
    others = {name: _affines(element) for kind, name, element in sdata.gen_spatial_elements() if kind != "images"}
    pairs = [
        (name, system) for name, image in sdata.images.items() for system in _affines(image) if system in others[region]
    ]
    if wanted is not None:
        fitting = [pair for pair in pairs if pair[0] == wanted] or [
            pair for pair in pairs if _mentions(pair[0], wanted)
        ]
        if not fitting:
            raise MissingError(
                f"No image {wanted!r} shares a coordinate system with {region!r}. Choose img_res_key= from "
                f"{listing(dict(pairs))}, or pass img=False."
            )
        pairs = fitting
    ranks = {
        (name, system): (
            not _mentions(name, region),
            sum(system in systems for systems in others.values()),  # a slide's own system holds the fewest
            [not _mentions(name, word) for word in ("hires", "lowres", "he", "focus")],
        )
        for name, system in pairs
        if name == wanted or _mentions(name, region) or not any(_mentions(name, other) for other in others)
    }
    best = dict(pair for pair, rank in ranks.items() if rank == min(ranks.values()))
    if len(best) > 1:
        warn(f"{region!r} is drawn without an image, as {listing(best)} all fit it. Name one with img_res_key=.")
    return best.popitem() if len(best) == 1 else None


def _mentions(name: str, word: str) -> bool:
    return re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", name) is not None
