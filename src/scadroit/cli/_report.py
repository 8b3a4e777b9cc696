"""The report: one HTML page that needs no other file. To extend it, add a function to `SECTIONS`."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import pandas as pd

import scadroit
from scadroit import pl
from scadroit._data.alignment import describe
from scadroit._data.messages import warn
from scadroit._data.result_slots import Result
from scadroit._data.slides import slide_column
from scadroit.cli._figures import as_png

_MAX_ROWS = 200
_MAX_PANELS = 24


@dataclass(frozen=True)
class Run:
    """A finished fit, the settings that its record lacks, and the warnings so far."""

    result: Result
    settings: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True)
class Section:
    """Text is escaped on rendering. Tables are shown with their index, and their cells as they are."""

    title: str
    paragraphs: list[str] = field(default_factory=list)
    figures: dict[str, str] = field(default_factory=dict)
    """A PNG in base 64 for each caption, as `figure` gives."""
    tables: list[pd.DataFrame] = field(default_factory=list)


def figure(run: Run, caption: str, plot: Callable[..., Any], **options: Any) -> dict[str, str]:
    """Draw the result. A figure that cannot be drawn costs a warning, and not the proportions."""
    target = run.result.target
    try:
        png = as_png(plot, target.container, key=run.result.key, mod=target.mod, **options)
    except ValueError as error:
        warn(f"The report has no figure '{caption}'. {error}")
        return {}
    return {caption: b64encode(png).decode()}


def percentages(table: pd.DataFrame) -> pd.DataFrame:
    """Write shares for reading."""
    return table.map(lambda share: "" if np.isnan(share) else f"{share:.1%}")


def _composition(run: Run) -> Section:
    result = run.result
    table = result.proportions.rename(columns=result.labels)
    fitted = table.dropna()
    kind = "RNA" if result.record["params"]["fractions"] == "rna" else "cells"
    text = [f"Shares of {kind} in {len(fitted):,} samples or spots, relative to the {table.shape[1]} reference types."]
    if len(fitted) < len(table):
        text.append(
            f"{len(table) - len(fitted):,} more have no estimate: they were left out, or have no usable counts."
        )
    summary = fitted.agg(["mean", "min", "median", "max"]).T.sort_values("mean", ascending=False)
    bars = {} if _is_spatial(run) else figure(run, "Cell types of the samples", pl.composition)
    return Section("Composition", text, bars, [percentages(summary.rename_axis("cell type"))])


def _is_spatial(run: Run) -> bool:
    return "spatial" in run.result.target.adata.obsm


def _maps(run: Run) -> Section | None:
    if not _is_spatial(run):
        return None
    result = run.result
    column = result.record["params"].get("library_key") or slide_column(result.target)
    n_slides = 1 if column is None else result.target.obs_column(column, "library_key").nunique()
    slides = {"library_key": column if n_slides > 1 else None}
    largest = result.proportions.mean().nlargest(max(_MAX_PANELS // n_slides, 1)).index.tolist()
    figures = figure(run, "Cell types of each spot", pl.spatial_pie, **slides)
    if figures:
        caption = "Share of each type" if len(largest) == result.proportions.shape[1] else "The most common types"
        figures |= figure(run, caption, pl.spatial_scatter, color=largest, **slides)
    return Section("Maps", figures=figures) if figures else None


def _samples(run: Run) -> Section | None:
    table = run.result.proportions.rename(columns=run.result.labels)
    if len(table) > _MAX_ROWS or _is_spatial(run):
        return None
    return Section("Samples", tables=[percentages(table.rename_axis("sample"))])


def _genes(run: Run) -> Section:
    matching = run.result.record["matching"]
    return Section("Gene matching", [*describe(matching).splitlines(), f"The fit used {matching['n_used']:,} genes."])


def _parameters(run: Run) -> Section:
    record = run.result.record
    values = {"scadroit": scadroit.__version__, "method": record["method"]} | run.settings | record["params"]
    text = {name: ", ".join(map(str, np.ravel(value))) for name, value in values.items()}
    return Section("Parameters", tables=[pd.Series(text, name="value").rename_axis("parameter").to_frame()])


SECTIONS: list[Callable[[Run], Section | None]] = [_maps, _composition, _samples, _genes, _parameters]


def render(run: Run) -> str:
    """Give the page."""
    sections = [section for build in SECTIONS if (section := build(run))]
    source = (resources.files("scadroit.cli") / "report.html.j2").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    return template.render(name=run.settings["mixtures"], sections=sections, warnings=run.warnings)
