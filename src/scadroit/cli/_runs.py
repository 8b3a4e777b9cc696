"""What `scadroit reference` and `scadroit deconvolve` do."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click

from scadroit import get, tl
from scadroit._inputs.alignment import describe
from scadroit._inputs.containers import resolve
from scadroit._messages import listing
from scadroit._spatial.libraries import own_library_key
from scadroit._storage.formats import without_none
from scadroit._storage.references import DEFAULT_KEY as REFERENCE_KEY
from scadroit._storage.references import has_own_reference
from scadroit._storage.results import DEFAULT_KEY, read_result
from scadroit._storage.stores import is_store, open_store
from scadroit.cli import _questions
from scadroit.cli._inputs import TABLE_OPTIONS, open_mixtures, read_cell_sizes, read_genes
from scadroit.cli._outputs import Writer, check_outputs, write_all, write_csv, write_h5ad, written_before
from scadroit.cli._report import render
from scadroit.cli._samples import attach_sheet
from scadroit.cli._sections import Run

_REPORT = "report.html"
_FILES = {
    "proportions.csv": "Each type's share of each row",
    "proportions_lower.csv": "The lower ends of the intervals",
    "proportions_upper.csv": "Their upper ends",
    "fit.csv": "Each row's goodness of fit and unexplained share",
}
_ANSWERS = {
    "calls.csv": "Each row's one or two types, with the confidence",
    "composition_tests.csv": "A test of each type's share",
    "gene_tests.csv": "A test of each gene within each type",
}


def build_reference(cells: Path, out: Path, arguments: dict[str, Any]) -> None:
    """Summarise the cells, and save the reference alone."""
    arguments, inputs = without_none(arguments), [cells]
    if arguments.get("genes", "markers") not in {"markers", "variable"}:
        inputs.append(Path(arguments["genes"]))
        if not inputs[-1].is_file():
            raise ValueError(f"--genes takes 'markers', 'variable' or a file, but {arguments['genes']!r} is none.")
        arguments["genes"] = read_genes(inputs[-1])
    check_outputs([out], inputs)
    _check_reference_path(out)
    with open_store(cells) as data:
        target = resolve(data, arguments.pop("mod", None), lambda table: arguments["groupby"][0] in table.obs_columns)
        tl.adroit_reference(data, mod=target.mod, **arguments)
        reference = get.reference(target.adata, key=REFERENCE_KEY)
    write_all({out: partial(write_h5ad, reference)})
    stored = reference.uns[REFERENCE_KEY]
    click.echo(
        f"Summarised {stored['n_cells'].sum():,} cells and {reference.n_vars:,} genes as {len(stored['labels'])} "
        f"types: {listing(stored['labels'], 20)}.\nWrote {out}"
    )


def _check_reference_path(out: Path) -> None:
    """Let a reference replace nothing but an earlier one."""
    if out.exists() and out.stat().st_size:
        if not is_store(out):
            raise ValueError(f"{str(out)!r} is no reference, and would be lost. Choose another --out.")
        with open_store(out, ("obs", "uns")) as data:
            if data.n_obs or not has_own_reference(data):
                raise ValueError(f"{str(out)!r} holds cells or samples, which would be lost. Choose another --out.")
    if out.suffix.lower() in {".zarr", ".h5mu", ".csv", ".tsv", ".txt", ".gz", ".xlsx"}:
        raise ValueError("A reference is saved as h5ad. End --out with .h5ad.")


def deconvolve_file(mixtures: Path, reference: Path, out: Path, arguments: dict[str, Any], warnings: list[str]) -> None:
    """Fit the mixtures, ask the further questions, and write the tables and the report."""
    arguments = without_none(arguments)
    inputs = {"mixtures": mixtures, "reference": reference} | _take(arguments, "genes", "cell_sizes", "sample_sheet")
    reading = _take(arguments, *TABLE_OPTIONS, "bin_size")
    asked = _take(arguments, "no_intervals", "calls", "min_confidence", "formula", "sample_key", "groups")
    if arguments.pop("one_library"):
        if "library_key" in arguments:
            raise ValueError("--library-key fits libraries apart, and --one-library as one. Give one of them.")
        arguments["library_key"] = False
    formula, sample_key = asked.get("formula"), asked.get("sample_key")
    by_default_method = arguments.get("method", "likelihood") == "likelihood"
    asked["calls"] |= "min_confidence" in asked
    if asked["calls"] and not by_default_method:
        raise ValueError("--calls needs the default method. Leave out --method.")
    wanted = [name for name, is_wanted in zip(_ANSWERS, (asked["calls"], formula, formula), strict=True) if is_wanted]
    replaced = [*_FILES, *written_before(out / _REPORT, _ANSWERS, wanted)]
    check_outputs([out / name for name in (*replaced, *wanted, _REPORT)], inputs.values())
    for name, read in {"genes": read_genes, "cell_sizes": read_cell_sizes}.items():
        if name in inputs:
            arguments[name] = read(inputs[name])

    with open_mixtures(mixtures, reading) as data:
        target = resolve(data, arguments.pop("mod", None), lambda table: not has_own_reference(table.adata))
        if "sample_sheet" in inputs:
            dialect = {name: reading[name] for name in reading.keys() & {"encoding", "decimal", "thousands"}}
            groupings = [sample_key, arguments.get("library_key"), own_library_key(target)]
            described = attach_sheet(target, inputs["sample_sheet"], groupings, dialect)
            sample_key = sample_key or described
        if formula:
            _questions.check_formula(target, formula, sample_key)
        tl.deconvolve(data, reference, mod=target.mod, **arguments)
        key = "merged" if "groups" in asked else DEFAULT_KEY
        if "groups" in asked:
            tl.merge_types(data, asked["groups"], key_added=key, mod=target.mod)
        if by_default_method and not asked["no_intervals"]:
            tl.intervals(data, key=key, mod=target.mod, n_jobs=arguments.get("n_jobs"))
        settings = {name: path.name for name, path in inputs.items()} | reading | {"mod": target.mod}
        settings |= _take(arguments, "mask_obs", "cell_types", "check") | {"formula": formula, "sample_key": sample_key}
        settings["merge"] = asked.get("groups")
        run = Run(read_result(data, key, target.mod), without_none(settings), warnings, arguments.get("n_jobs"))
        answers = {}
        if asked["calls"]:
            answers["calls.csv"] = _questions.calls(run, _take(asked, "min_confidence"))
        if formula:
            answers["composition_tests.csv"] = _questions.composition_tests(run, formula, sample_key)
            answers |= without_none({"gene_tests.csv": _questions.gene_tests(run, formula, sample_key)})
        _write_results(run, answers, out, replaced)


def _take(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: arguments.pop(name) for name in names if name in arguments}


def _write_results(run: Run, answers: dict[str, _questions.Answer], out: Path, replaced: list[str]) -> None:
    tables = dict(zip(_FILES, (run.proportions, *run.bounds), strict=False)) | {"fit.csv": run.fit}
    tables = {name: table.round(8).rename_axis(None) for name, table in tables.items()}
    tables |= {name: table for name, (table, _) in answers.items()}
    page = render(
        run, [section for _, section in answers.values()], {name: (_FILES | _ANSWERS)[name] for name in tables}
    )
    writers: dict[Path, Writer] = {out / name: partial(write_csv, table) for name, table in tables.items()}
    writers[out / _REPORT] = partial(Path.write_text, data=page, encoding="utf-8")
    write_all(writers)
    for name in replaced - tables.keys():  # an earlier run's intervals or tests would pass for these proportions'
        (out / name).unlink(missing_ok=True)
    click.echo(describe(run.result.record["matching"]))
    click.echo(f"Estimated {run.proportions.notna().all(axis=1).sum():,} of {len(run.proportions):,} rows.\n")
    click.echo("\n".join([*run.verdict.lines(), *(section.paragraphs[0] for _, section in answers.values())]))
    click.echo("\nWrote " + "\n      ".join(map(str, writers)))
