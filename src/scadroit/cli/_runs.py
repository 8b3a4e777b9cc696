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
from scadroit._storage.formats import without_none
from scadroit._storage.references import DEFAULT_KEY as REFERENCE_KEY
from scadroit._storage.references import has_own_reference
from scadroit._storage.results import DEFAULT_KEY, read_result
from scadroit._storage.stores import is_store, open_store
from scadroit.cli._inputs import TABLE_OPTIONS, open_mixtures, read_cell_sizes, read_genes
from scadroit.cli._outputs import Writer, check_outputs, write_all, write_csv, write_h5ad
from scadroit.cli._report import render
from scadroit.cli._sections import Run

_REPORT = "report.html"
_FILES = {
    "proportions.csv": "Each type's share of each row",
    "proportions_lower.csv": "The lower ends of the intervals",
    "proportions_upper.csv": "Their upper ends",
    "fit.csv": "Each row's goodness of fit and unexplained share",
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
        target = resolve(data, arguments.pop("mod", None), lambda table: arguments["groupby"] in table.obs_columns)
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
    """Fit the mixtures, and write the tables and the report."""
    arguments = without_none(arguments)
    with_intervals = not arguments.pop("no_intervals") and arguments.get("method", "likelihood") == "likelihood"
    inputs = {"mixtures": mixtures, "reference": reference}
    inputs |= {name: arguments[name] for name in ("genes", "cell_sizes") if name in arguments}
    check_outputs([out / name for name in (*_FILES, _REPORT)], inputs.values())
    for name, read in {"genes": read_genes, "cell_sizes": read_cell_sizes}.items():
        if name in arguments:
            arguments[name] = read(arguments[name])
    reading = {name: arguments.pop(name) for name in (*TABLE_OPTIONS, "bin_size") if name in arguments}

    with open_mixtures(mixtures, reading) as data:
        target = resolve(data, arguments.pop("mod", None), lambda table: not has_own_reference(table.adata))
        tl.deconvolve(data, reference, mod=target.mod, **arguments)
        if with_intervals:
            tl.intervals(data, mod=target.mod, n_jobs=arguments.get("n_jobs"))
        result = read_result(data, DEFAULT_KEY, target.mod)
        settings = {name: path.name for name, path in inputs.items()} | reading | {"mod": target.mod}
        settings |= {name: arguments.get(name) for name in ("mask_obs", "cell_types")}
        run = Run(result, without_none(settings), warnings)
        shares = [table.round(8).rename_axis(None) for table in (run.proportions, *run.bounds)]
        tables = dict(zip(_FILES, shares, strict=False))
        tables |= {"fit.csv": run.fit.round(8).rename_axis(None)}
        page = render(run, [], {name: _FILES[name] for name in tables})
    writers: dict[Path, Writer] = {out / name: partial(write_csv, table) for name, table in tables.items()}
    write_all(writers | {out / _REPORT: partial(Path.write_text, data=page, encoding="utf-8")})
    for name in _FILES.keys() - tables:  # an earlier run's intervals would pass for these proportions'
        (out / name).unlink(missing_ok=True)
    click.echo(describe(result.record["matching"]))
    click.echo(f"Estimated {run.proportions.notna().all(axis=1).sum():,} of {len(run.proportions):,} rows.\n")
    click.echo("\n".join(run.verdict.lines()))
    click.echo("\nWrote " + "\n      ".join(map(str, [*writers, out / _REPORT])))
