"""The report: one HTML page that needs no other file. To extend it, add a function to `SECTIONS`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import resources

import jinja2
import numpy as np
import pandas as pd

import scadroit
from scadroit import pl
from scadroit._inputs.alignment import describe
from scadroit._storage.verdict import unknown_markers
from scadroit.cli._sections import MAX_ROWS, Run, Section, figure, percentages

_MAX_PANELS = 24
_N_WORST = 10


def _maps(run: Run) -> Section | None:
    if (slides := run.slides) is None:
        return None
    result = run.result
    n_slides = result.target.obs_column(slides["library_key"], "library_key").nunique() if slides else 1
    largest = result.proportions.mean().nlargest(max(_MAX_PANELS // n_slides - 1, 1)).index.tolist()
    figures = figure(run, "Cell types of each spot", pl.spatial_pie, panel_size=None if slides else (7, 6), **slides)
    if figures:
        caption = "Share of each type" if len(largest) == result.proportions.shape[1] else "The most common types"
        color = [*largest, f"{result.key}_unexplained"]
        figures |= figure(run, f"{caption}, and the unexplained share", pl.spatial_scatter, color=color, **slides)
    return Section("Maps", figures=figures) if figures else None


def _composition(run: Run) -> Section:
    table, fitted = run.proportions, run.proportions.dropna()
    kind = "RNA" if run.result.record["params"]["fractions"] == "rna" else "cells"
    rows = "samples" if run.slides is None else "spots"
    text = [f"Shares of {kind} in {len(fitted):,} {rows}, relative to the {table.shape[1]} reference types."]
    if len(fitted) < len(table):
        text.append(
            f"{len(table) - len(fitted):,} more have no estimate: they were left out, or have no usable counts."
        )
    trust = run.trust
    summary = percentages(fitted.agg(["mean", "min", "median", "max"]).T.reindex(trust.index)).assign(verdict=trust)
    bars = figure(run, "Cell types of the samples", pl.composition) if run.slides is None else {}
    return Section("Composition", text, bars, [summary])


def _markers(run: Run) -> Section:
    text = [
        "Each dot is a marker gene of a type. Dots near or above the line bear the type's share out. If most lie far "
        "below it, something else has been counted as this type."
    ]
    return Section("Markers", text, figure(run, "Markers, as observed and as the shares imply", pl.support))


def _samples(run: Run) -> Section | None:
    if len(run.proportions) > MAX_ROWS or run.slides is not None:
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
        "and donors, and the platform effect. They describe the shares among the reference's types.",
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
        "Another platform than the reference's lowers it in every row, so look for rows that stand out.",
        f"The median share of RNA that no reference type explains is {unexplained.median():.1%}. If the genes in "
        "excess mark one cell type, the reference lacks that type.",
    ]
    worst = run.fit.dropna().sort_values(["unexplained", "fit"], ascending=[False, True]).head(_N_WORST)
    tables = [
        percentages(worst).assign(fit=worst["fit"].map("{:.2f}".format).to_numpy()).rename_axis("least explained")
    ]
    if unknown := unknown_markers(run.result)[:MAX_ROWS]:
        rows = [(f"{share:.1%}", ", ".join(genes)) for share, genes in unknown]
        numbers = pd.RangeIndex(1, len(rows) + 1, name="unknown type")
        tables.insert(0, pd.DataFrame(rows, numbers, ["mean share of RNA", "markers"]))
    return Section("Fit", text, figure(run, "Genes in all rows together, against the reference", pl.fit), tables)


def _lookalikes(run: Run) -> Section:
    result = run.result
    pairs, means = result.record["lookalikes"], result.proportions.mean()
    if pairs.empty:
        return Section("Look-alike types", ["None: these genes at this depth can tell every pair of types apart."])
    text = [
        "These genes at this depth can hardly tell these pairs apart. Trust the sum of each, not its split.",
        "The error of the split is the standard error of one type's part, in a row that holds the two in equal parts.",
    ]
    if len(pairs) > MAX_ROWS:
        text.append(f"Here are the closest {MAX_ROWS} of {len(pairs):,} pairs. Try coarser labels or larger bins.")
        pairs = pairs.iloc[:MAX_ROWS]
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
    _markers,
    _samples,
    _intervals,
    _fit,
    _lookalikes,
    _genes,
    _parameters,
]


def render(run: Run, answers: list[Section], files: dict[str, str]) -> str:
    """Give the page. The `answers` to further questions follow the composition, and `files` says what each holds."""
    sections = [section for build in SECTIONS if (section := build(run))]
    after = [section.title for section in sections].index("Composition") + 1
    sections[after:after] = answers
    sections.append(Section("Files", tables=[pd.Series(files, name="content").rename_axis("file").to_frame()]))
    source = (resources.files("scadroit.cli") / "report.html.j2").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    return template.render(name=run.settings["mixtures"], verdict=run.verdict, sections=sections, warnings=run.warnings)
