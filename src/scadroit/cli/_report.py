"""The report: one HTML page that needs no other file. To extend it, add a function to `SECTIONS`."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import pandas as pd

import scadroit
from scadroit import pl
from scadroit._inputs.alignment import describe
from scadroit._messages import message_of, warn
from scadroit._spatial.slides import slide_column
from scadroit._storage.results import INTERVAL_TABLES, Result
from scadroit.cli._figures import as_png

_MAX_ROWS = 200
_MAX_PANELS = 24
_N_WORST = 10


@dataclass(frozen=True)
class Run:
    """A finished fit, the settings that its record lacks, and the warnings so far."""

    result: Result
    settings: dict[str, Any]
    warnings: list[str]

    @cached_property
    def proportions(self) -> pd.DataFrame:
        """The estimates, under the user's own labels."""
        return self.result.proportions.rename(columns=self.result.labels)

    @cached_property
    def bounds(self) -> list[pd.DataFrame]:
        """The lower and the upper ends of the intervals, or nothing."""
        result = self.result
        names = INTERVAL_TABLES if "intervals" in result.record else ()
        return [result.target.adata.obsm[f"{result.key}_{name}"].rename(columns=result.labels) for name in names]

    @cached_property
    def fit(self) -> pd.DataFrame:
        """Each row's goodness of fit and unexplained share."""
        obs = self.result.target.adata.obs
        return pd.DataFrame({name: obs[f"{self.result.key}_{name}"] for name in ("fit", "unexplained")})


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
        warn(f"The report has no figure '{caption}'. " + message_of(error))
        return {}
    return {caption: b64encode(png).decode()}


def percentages(table: pd.DataFrame) -> pd.DataFrame:
    """Write shares for reading."""
    return table.map(lambda share: "" if np.isnan(share) else f"{share:.1%}")


def _composition(run: Run) -> Section:
    result, table = run.result, run.proportions
    fitted = table.dropna()
    kind = "RNA" if result.record["params"]["fractions"] == "rna" else "cells"
    text = [f"Shares of {kind} in {len(fitted):,} samples or spots, relative to the {table.shape[1]} reference types."]
    if len(fitted) < len(table):
        text.append(
            f"{len(table) - len(fitted):,} more have no estimate: they were left out, or have no usable counts."
        )
    if run.bounds and not _is_spatial(run):
        text.append("A line at the top of a segment is its interval, measured from the segment's base.")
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
    if len(run.proportions) > _MAX_ROWS or _is_spatial(run):
        return None
    table, text = percentages(run.proportions), []
    if run.bounds:
        lower, upper = (bound.map("{:.1%}".format).to_numpy(object) for bound in run.bounds)
        table = table.where(table == "", table.to_numpy(object) + " (" + lower + " to " + upper + ")")
        text = ["Each estimate, with its interval."]
    return Section("Samples", text, tables=[table.rename_axis("sample")])


def _intervals(run: Run) -> Section | None:
    if not run.bounds:
        return None
    lower, upper = run.bounds
    text = [
        f"The {run.result.record['intervals']['level']:.0%} intervals cover counting noise, the reference's sampling "
        "and donors, and the platform effect. They assume that the reference lacks no type.",
        "Much of this error is shared by all rows. It does not average out, and differences between rows are more "
        "certain than the intervals suggest.",
    ]
    means = {"mean lower end": lower.mean(), "mean estimate": run.proportions.mean(), "mean upper end": upper.mean()}
    table = pd.DataFrame(means).sort_values("mean estimate", ascending=False)
    return Section("Intervals", text, tables=[percentages(table.rename_axis("cell type"))])


def _fit(run: Run) -> Section:
    fit, unexplained = run.fit["fit"], run.fit["unexplained"]
    text = [
        f"The median fit is {fit.median():.2f}, where 1 means that the reference's profiles reproduce a row exactly. "
        f"The median share of RNA that no reference type explains is {unexplained.median():.1%}.",
        "Another platform than the reference's worsens both in every row. Look for rows that stand out, and for "
        "markers of one cell type among the genes in excess: the reference may lack that type.",
    ]
    worst = run.fit.dropna().nlargest(_N_WORST, "unexplained").rename_axis("rows with the most unexplained")
    table = percentages(worst).assign(fit=worst["fit"].map("{:.2f}".format).to_numpy())
    return Section("Fit", text, figure(run, "Genes in all rows together, against the reference", pl.fit), [table])


def _lookalikes(run: Run) -> Section:
    result = run.result
    pairs, means = result.record["lookalikes"], result.proportions.mean()
    if pairs.empty:
        return Section("Look-alike types", ["None: these genes at this depth can tell every pair of types apart."])
    text = [
        "These genes at this depth can hardly tell these pairs apart. Trust the sum of each, not its split.",
        "The error of the split is the standard error of one type's part, in a row that holds the two in equal parts.",
    ]
    if len(pairs) > _MAX_ROWS:
        text.append(f"Here are the closest {_MAX_ROWS} of {len(pairs):,} pairs. Try coarser labels or larger bins.")
        pairs = pairs.iloc[:_MAX_ROWS]
    first, second = pairs["first"], pairs["second"]
    table = pd.DataFrame(
        {"mean sum": means[first].to_numpy() + means[second].to_numpy(), "error of the split": pairs["split_error"]}
    )
    names = [f"{a} and {b}" for a, b in zip(result.labels[first], result.labels[second], strict=True)]
    return Section("Look-alike types", text, tables=[percentages(table.set_axis(pd.Index(names, name="pair")))])


def _genes(run: Run) -> Section:
    matching = run.result.record["matching"]
    return Section("Gene matching", [*describe(matching).splitlines(), f"The fit used {matching['n_used']:,} genes."])


def _parameters(run: Run) -> Section:
    record = run.result.record
    values = {"scadroit": scadroit.__version__, "method": record["method"]} | run.settings | record["params"]
    text = {name: ", ".join(map(str, np.ravel(value))) for name, value in values.items()}
    return Section("Parameters", tables=[pd.Series(text, name="value").rename_axis("parameter").to_frame()])


SECTIONS: list[Callable[[Run], Section | None]] = [
    _maps,
    _composition,
    _samples,
    _intervals,
    _fit,
    _lookalikes,
    _genes,
    _parameters,
]


def render(run: Run) -> str:
    """Give the page."""
    sections = [section for build in SECTIONS if (section := build(run))]
    source = (resources.files("scadroit.cli") / "report.html.j2").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    return template.render(name=run.settings["mixtures"], sections=sections, warnings=run.warnings)
