"""Read where the spots lie, which slide each is on, and that slide's image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scadroit._inputs.containers import Target, in_memory
from scadroit._inputs.labels import as_text, encode
from scadroit._messages import MissingError, choices, listing, warn
from scadroit._storage.formats import loaded

_MAX_SLIDES = 100
_MAX_REPEATED = 0.1  # share of spots that may lie on another one before they count as several slides


@dataclass(frozen=True)
class Image:
    """A picture of the tissue."""

    pixels: np.ndarray
    to_pixels: np.ndarray
    """The 3 x 3 affine map from the spots' (x, y) to (column, row)."""


@dataclass(frozen=True)
class Slide:
    """The spots of one section."""

    name: str
    rows: np.ndarray
    positions: np.ndarray
    diameter: float | None = None
    square: bool = False
    """Whether the spots are known to be square bins."""
    image: Image | None = None


@dataclass(frozen=True)
class Request:
    """Which slides and images the user asked for."""

    spatial_key: str = "spatial"
    library_key: str | None = None
    library_id: str | Sequence[str] | None = None
    img: bool = True
    img_res_key: str | None = None

    def names_slides(self, n_slides: int) -> bool:
        """Tell if a figure should say which slide each panel shows."""
        return n_slides > 1 or self.library_key is not None or self.library_id is not None

    def chosen(self, names: Sequence[str]) -> list[str]:
        """Give the wanted ones of these slides."""
        if self.library_id is None:
            if len(names) > _MAX_SLIDES:
                raise ValueError(
                    f"There are {len(names):,} slides, and a figure holds {_MAX_SLIDES}. Check that library_key= names "
                    "slides, and choose some with library_id=."
                )
            return list(names)
        wanted = [as_text(name) for name in np.ravel(np.array(self.library_id, dtype=object))]
        if unknown := [name for name in wanted if name not in names] or not wanted:
            raise MissingError(
                f"library_id={self.library_id!r} names a slide that has no spots here. Choose from "
                f"{choices(unknown, names)}. The column of .obs that names the slides goes into library_key=."
            )
        return wanted


def read_positions(target: Target, spatial_key: str, n_axes: int | None = 2) -> np.ndarray:
    """Give the first columns of `obsm[spatial_key]` as floats."""
    obsm = target.adata.obsm
    if spatial_key not in obsm:
        raise MissingError(
            f"There are no coordinates in .obsm[{spatial_key!r}]. Store each spot's x and y there, or choose "
            f"spatial_key= from {choices(spatial_key, obsm)}. For bulk samples, use scadroit.pl.composition."
        )
    try:
        positions = pd.DataFrame(loaded(obsm[spatial_key])).iloc[:, :n_axes].astype(np.float64).to_numpy()
    except (TypeError, ValueError) as error:
        raise ValueError(f".obsm[{spatial_key!r}] must hold numbers, x and then y, but: {error}.") from None
    if positions.shape[1] < 2:
        raise ValueError(f".obsm[{spatial_key!r}] has one column. Store each spot's x and y there.")
    return positions


def stored_libraries(target: Target) -> dict[str, Mapping[str, Any]]:
    """Give the entries of `uns["spatial"]` that describe a slide."""
    stored = target.adata.uns.get("spatial")
    entries = stored.items() if isinstance(stored, Mapping) else ()
    return {as_text(name): entry for name, entry in entries if isinstance(entry, Mapping)}


def slide_column(target: Target) -> str | None:
    """Find the column of `obs` whose values are the names in `uns["spatial"]`."""
    libraries = set(stored_libraries(target))
    matches = {}
    for name in target.obs_columns if libraries else ():
        column = target.obs_column(name, "library_key")
        if not pd.api.types.is_numeric_dtype(column):
            present = {as_text(value) for value in column.dropna().unique()}
            # Cluster numbers may happen to include the number of a slide.
            if present <= libraries or any(not value.isdigit() for value in present & libraries):
                matches[name] = len(present & libraries)
    return max((name for name in matches if matches[name]), key=matches.__getitem__, default=None)


def rows_by_slide(target: Target, library_key: str) -> dict[str, np.ndarray]:
    """Give the positions of each slide's rows, in the order of the categories."""
    codes, names = encode(target.obs_column(library_key, "library_key"))
    if n_missing := (codes < 0).sum():
        raise ValueError(f"{n_missing:,} rows have no value in library_key={library_key!r}. Fill it in, or drop them.")
    return {names[code]: rows for code, rows in sorted(pd.Series(codes).groupby(codes).indices.items())}


def read_stored_slides(target: Target, request: Request) -> list[Slide]:
    """Read slides as Squidpy stores them. Only the coordinates are required."""
    positions, libraries = read_positions(target, request.spatial_key), stored_libraries(target)
    column = request.library_key or slide_column(target)
    if column is None:
        rows = {_only_slide(target, request, positions, list(libraries)): np.arange(len(positions))}
    else:
        rows = rows_by_slide(target, column)
        if len(rows) > 1 and request.library_key is None and request.library_id is None:
            raise ValueError(
                f"The spots come from several slides: {listing(rows)}. Pass library_key={column!r} for a panel each, "
                "or choose one with library_id=."
            )
    names = request.chosen(list(rows))
    if libraries and request.img and (unknown := [name for name in names if name not in libraries]):
        warn(
            f"The slides {listing(unknown)} are drawn without an image, as .uns['spatial'] only has "
            f"{listing(libraries)}. Give each slide the same name there as in .obs[{column!r}]."
        )
    return [_slide(name, rows[name], positions[rows[name]], libraries.get(name, {}), request) for name in names]


def _only_slide(target: Target, request: Request, positions: np.ndarray, libraries: list[str]) -> str:
    """Name the slide of spots that no column assigns to one, and refuse if they may come from several."""
    names = request.chosen(libraries)
    remedy = "Pass library_key= with the column of .obs that names each spot's slide"
    if len(names) > 1:
        raise ValueError(
            f".uns['spatial'] has several slides: {listing(names)}. {remedy} or, if all spots are of one, library_id=."
        )
    places = [positions[np.isfinite(positions).all(axis=1)]]
    if {"array_row", "array_col"} <= set(target.adata.obs.columns):
        places.append(in_memory(target.adata.obs[["array_row", "array_col"]]).dropna().to_numpy(np.float64))
    for place in places:
        # A strip of the slide tells as much as all of it.
        strip = place[place[:, 0] <= np.partition(place[:, 0], 20_000)[20_000]] if len(place) > 20_000 else place
        if pd.DataFrame(strip).duplicated().sum() > _MAX_REPEATED * len(strip):
            raise ValueError(f"Many spots share their position, so they seem to come from several slides. {remedy}.")
    return names[0] if names else ""


def _slide(name: str, rows: np.ndarray, positions: np.ndarray, library: Mapping[str, Any], request: Request) -> Slide:
    factors = loaded(library.get("scalefactors", {}))
    diameter = float(factors.get("spot_diameter_fullres", np.nan))
    image = _image(name, library.get("images", {}), factors, request.img_res_key) if request.img else None
    return Slide(name, rows, positions, diameter if diameter > 0 else None, "bin_size_um" in factors, image)


def _image(name: str, images: Mapping[str, Any], factors: Mapping[str, Any], resolution: str | None) -> Image | None:
    available = [key for key in dict.fromkeys(["hires", "lowres", *images]) if images.get(key) is not None]
    if resolution is None and not available:
        return None
    resolution = resolution or available[0]
    if resolution not in available:
        raise MissingError(
            f"The slide {name!r} has no image {resolution!r}. Choose img_res_key= from {listing(available)}, or pass "
            "img=False."
        )
    factor = factors.get(f"tissue_{resolution}_scalef", 1 if resolution == "fullres" else None)
    if factor is None:
        raise MissingError(
            f"The image cannot be placed without .uns['spatial'][{name!r}]['scalefactors']"
            f"['tissue_{resolution}_scalef']. Add it, or pass img=False."
        )
    return Image(np.asarray(loaded(images[resolution])), np.diag([float(factor), float(factor), 1]))
