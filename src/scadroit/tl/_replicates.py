"""Decide which rows count as independent of each other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scadroit._inputs.covariates import MIN_REPLICATES, check_design
from scadroit._inputs.labels import encode
from scadroit._messages import either, listing, option
from scadroit._spatial.elements import all_positions
from scadroit._spatial.libraries import own_library_key
from scadroit._storage.results import Result

_HALVINGS = 3  # of a slide. Smaller tiles would take a gene's smooth drift across the tissue for a finding


@dataclass(frozen=True)
class Replicates:
    """The independent units of a test."""

    codes: np.ndarray | None
    """Each row's unit, or nothing where rows are independent."""
    name: str
    slides: np.ndarray | None = None
    """Each row's slide, where units are parts of slides."""
    places: np.ndarray | None = None
    """There also its x and y from the slide's centre, in two columns for each slide."""


def testable_rows(result: Result, sample_key: str | None) -> np.ndarray:
    """Mask the rows that have an estimate and a donor."""
    rows = result.proportions.notna().all(axis=1).to_numpy()
    return rows if sample_key is None else rows & result.target.obs_column(sample_key, "sample_key").notna().to_numpy()


def find_replicates(result: Result, design: pd.DataFrame, sample_key: str | None) -> Replicates:
    """Take the donors that are named, or else the slides if there are enough, or else large tiles of each slide.

    `design` is indexed by the positions of the rows. It is refused unless the replicates can test it.
    """
    target, rows, positions = result.target, design.index.to_numpy(), all_positions(result.target)
    if sample_key is None and positions is None:
        check_design(design, len(design), "samples")
        return Replicates(None, "samples")
    fitted_by = result.record.get("params", {}).get("library_key")
    column = sample_key or (fitted_by if fitted_by in target.obs_columns else own_library_key(target))
    codes = pd.factorize(encode(target.obs_column(column, "sample_key"))[0][rows])[0] if column else 0 * rows
    if positions is None or codes.max() + 1 >= MIN_REPLICATES:
        name = "donors" if sample_key else "slides"
        check_design(design, codes.max() + 1, name)
        return Replicates(codes, name)

    check_design(design, len(design), "spots")
    if len(between := constant_within(design, codes).columns.drop("Intercept", errors="ignore")):
        raise ValueError(
            f"{listing(between)} differs only between the two values of {column!r}, so it has no replicates: spots of "
            f"one slide are not independent. It takes at least {MIN_REPLICATES} slides or donors."
        )
    places = pd.DataFrame(positions[rows, :2])
    if not np.isfinite(places).all(axis=None):
        raise ValueError("Some spots have no position, so their neighbours are unknown. Leave those spots out.")
    if places.assign(slide=codes).duplicated().mean() > 0.1:
        raise ValueError(
            "Many spots share their position, so they seem to come from several slides. Name "
            + either("the column of .obs", "the column")
            + " with each spot's donor or slide in "
            + option("sample_key")
            + "."
        )
    centred = (places - places.groupby(codes).transform("mean")).to_numpy()
    on_slides = np.hstack([centred * (codes == code)[:, None] for code in range(codes.max() + 1)])
    return Replicates(_tiles(places, codes), "tiles", codes, on_slides)


def constant_within(design: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    """Give the columns that differ only between replicates, with a row for each of those."""
    replicates = design.groupby(codes)
    return replicates.first().loc[:, (replicates.max() == replicates.min()).all()]


def _tiles(places: pd.DataFrame, tiles: np.ndarray) -> np.ndarray:
    """Halve each slide along its longer side, and then the halves."""
    for _ in range(_HALVINGS):
        longer = places.groupby(tiles).transform("var").fillna(0).to_numpy().argmax(axis=1)
        along = pd.Series(places.to_numpy()[np.arange(len(places)), longer])
        tiles = 2 * tiles + (along.groupby(tiles).rank(method="first", pct=True) > 0.5).to_numpy()
    return pd.factorize(tiles)[0]
