"""The commands and their options. Each option is stored under the name of the Python argument that it sets."""

import csv
import io
import pkgutil
import sys
from pathlib import Path
from typing import Any

import click

from scadroit.cli._errors import plain_errors

_INPUT = click.Path(exists=True, path_type=Path)
_INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUT_FOLDER = click.Path(file_okay=False, path_type=Path)
# Listed, not imported, as the methods load numba.
_METHODS = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parents[1] / "_methods")])]


def _comma_separated(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return [name for row in csv.reader(values, skipinitialspace=True) for name in row] or None


def _settings(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> dict[str, Any] | None:
    import json

    settings = {}
    for name, equals, text in (value.partition("=") for value in values):
        if not equals:
            raise click.BadParameter(f"write it as NAME=VALUE, not {name!r}.")
        try:
            settings[name] = json.loads(text)
        except ValueError:
            settings[name] = text
    return settings or None


def _groups(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, Any] | str | None:
    if len(values) == 1 and "=" not in values[0]:
        return values[0]
    pairs = [value.partition("=")[::2] for value in values]
    if not all(name and types for name, types in pairs) or len(dict(pairs)) < len(pairs):
        raise click.BadParameter("write each group once, as NAME=A,B.")
    return {name: _comma_separated(context, option, (types,)) for name, types in pairs} or None


_layer = click.option("--layer", metavar="NAME", help="Layer that holds the counts, if not X.")
_use_raw = click.option("--use-raw", is_flag=True, help="Read .raw in place of X.")
_mask_obs = click.option("--mask-obs", metavar="COLUMN", help="Use only the rows that are True in this column of obs.")
_mod = click.option("--mod", "--modality", metavar="NAME", help="Modality of an h5mu, or table of a SpatialData store.")
_threads = click.option(
    "--threads",
    "--n-jobs",
    "n_jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Threads to use. By default, all cores.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="scadroit")
def main() -> None:
    """Estimate which cell types bulk samples and spatial spots are made of.

    Summarise labelled single cells once with 'reference', then run 'deconvolve' on any mixtures of that tissue.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it cannot encode every label
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@click.argument("cells", type=_INPUT)
@click.option(
    "--groupby",
    required=True,
    multiple=True,
    metavar="COLUMN",
    help="Column of obs with each cell's type. Repeat it for broad types and their subtypes.",
)
@click.option("--out", "-o", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The h5ad to write.")
@click.option("--sample-key", "--donors", metavar="COLUMN", help="Column of obs with each cell's donor.")
@click.option("--batch-key", "--batch", metavar="COLUMN", help="Column of obs with each cell's study or assay.")
@_layer
@_use_raw
@_mask_obs
@click.option("--genes", metavar="markers|variable|FILE", help="How to choose genes, or a file with one name a line.")
@click.option(
    "--unit",
    type=click.Choice(["counts", "normalized", "bulk"]),
    help="What the rows hold. By default, told from the values.",
)
@_mod
@_threads
def reference(cells: Path, out: Path, **arguments: Any) -> None:
    """Summarise labelled cells as a small, reusable reference.

    CELLS is an h5ad, h5mu or zarr store with raw counts. It is read in blocks, and left unchanged.
    """
    with plain_errors():
        from scadroit.cli._runs import build_reference

        build_reference(cells, out, arguments)


@main.command()
@click.argument("mixtures", type=_INPUT)
@click.option(
    "--reference",
    "-r",
    required=True,
    type=_INPUT,
    help="A file from 'scadroit reference', or a table of genes by types.",
)
@click.option("--out", "-o", required=True, type=_OUT_FOLDER, help="Folder for the tables and report.html.")
@click.option("--method", metavar="NAME", help=f"One of {', '.join(_METHODS)}. By default, likelihood.")
@click.option(
    "--option", "options", multiple=True, callback=_settings, metavar="NAME=VALUE", help="A setting of the method."
)
@click.option(
    "--fractions", type=click.Choice(["cells", "rna"]), help="Of cells, or of RNA. By default, cells if possible."
)
@click.option("--cell-sizes", type=_INPUT_FILE, help="CSV with two columns: cell type, and RNA per cell in any unit.")
@click.option(
    "--cell-types", multiple=True, callback=_comma_separated, metavar="A,B,...", help="Types to fit. By default, all."
)
@click.option("--genes", type=_INPUT_FILE, help="Genes to fit, one a line, in place of the method's choice.")
@click.option("--no-intervals", is_flag=True, help="Skip the 95% intervals that the default method gives.")
@click.option(
    "--merge",
    "groups",
    multiple=True,
    callback=_groups,
    metavar="NAME=A,B|LEVEL",
    help="Report these types as one, or the reference's broad types.",
)
@click.option("--calls", is_flag=True, help="Call the one or two types in each cell, bead or small bin.")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), metavar="P", help="Calls below this are uncertain (0.6)."
)
@click.option(
    "--samples",
    "sample_sheet",
    type=_INPUT_FILE,
    metavar="SHEET",
    help="Table with a row for each sample, donor or slide.",
)
@click.option(
    "--formula", metavar="TERMS", help="Test shares and genes against columns of the sheet or obs: '~ sex + age'."
)
@click.option(
    "--sample-key", "--donors", metavar="COLUMN", help="Column with each row's donor, who counts once in tests."
)
@click.option("--library-key", metavar="COLUMN", help="Column of obs that names slides or batches, to fit each apart.")
@click.option("--one-library", is_flag=True, help="Fit all rows as one, even if the file names several slides.")
@click.option("--no-check", "check", flag_value=False, default=True, help="Go on with a reference that does not suit.")
@_layer
@_use_raw
@_mask_obs
@click.option("--gene-symbols", metavar="COLUMN", help="Column of var to match genes by. By default, the best one.")
@click.option("--reference-key", metavar="KEY", help="Which reference to use, if the file has several.")
@_mod
@_threads
@click.option("--genes-in", type=click.Choice(["rows", "columns"]), help="Tables: where the genes are.")
@click.option(
    "--sample-columns",
    "samples",
    multiple=True,
    callback=_comma_separated,
    metavar="A,B,...",
    help="Tables: which columns are samples.",
)
@click.option("--sheet", metavar="NAME", help="Tables: the worksheet.")
@click.option("--missing", type=click.Choice(["refuse", "zero", "drop"]), help="Tables: what to do with blanks and NA.")
@click.option("--sep", metavar="CHAR", help="Tables: the separator of fields.")
@click.option("--decimal", metavar="CHAR", help="Tables: the decimal mark.")
@click.option("--thousands", metavar="CHAR", help="Tables: the mark between thousands.")
@click.option("--encoding", metavar="NAME", help="Tables: the encoding, if not UTF-8.")
@click.option("--bin-size", type=click.IntRange(1), metavar="N", help="Visium HD: side of the bins in microns (8).")
def deconvolve(mixtures: Path, reference: Path, out: Path, **arguments: Any) -> None:
    """Estimate the proportions of every sample or spot.

    MIXTURES holds counts, CPM or TPM. It is a table (CSV, TSV, gzipped or xlsx), an h5ad, h5mu or zarr store, or a
    Space Ranger folder.
    """
    with plain_errors() as warnings:
        from scadroit.cli._runs import deconvolve_file

        deconvolve_file(mixtures, reference, out, arguments, warnings)


@main.command()
@click.option("--out", "-o", default="scadroit_demo", show_default=True, type=_OUT_FOLDER, help="Folder to write to.")
def demo(out: Path) -> None:
    """Deconvolve simulated pancreas samples and a simulated slide.

    The data ship with the package, so this needs no network.
    """
    with plain_errors():
        from scadroit.cli._demo import run_demo

        run_demo(out)
