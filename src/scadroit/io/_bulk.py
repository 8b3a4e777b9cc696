from __future__ import annotations

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._messages import listing, logger, message_of, option, warn
from scadroit.io._columns import Table, read_table
from scadroit.io._header import find_header
from scadroit.io._sheets import read_text, read_workbook
from scadroit.io._vocabulary import DATE, DAY_NUMBER, GENE, MEASURES, SAMPLE_IDENTIFIER, key, matches

_MANY_COLUMNS = 100
_TOOL_SUFFIXES = (".gz", ".tab", ".out", "ReadsPerGene", ".results", ".sf", ".genes", ".tsv", ".txt", ".csv", ".xlsx")


def read_bulk(
    path: str | PathLike[str],
    *,
    genes_in: Literal["rows", "columns"] | None = None,
    sheet: str | int | None = None,
    missing: Literal["refuse", "zero", "drop"] = "refuse",
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read a table of bulk samples.

    Reads CSV, TSV, their gzip forms, xlsx and h5ad, including tables written by R, featureCounts, HTSeq, STAR, Salmon
    and RSEM, and GCT. Annotation columns are not taken for samples, nor summary rows for genes.

    Parameters
    ----------
    path
        The file.
    genes_in
        Whether each gene has one of the `"rows"` or one of the `"columns"`. By default this is told from the names, or
        else from the shape. An h5ad file is taken as it is, unless this is `"rows"`.
    sheet
        Name or position of the worksheet. By default, the one that holds the table.
    missing
        What a blank or `NA` among the values means: `"refuse"` the file, read it as `"zero"`, or `"drop"` that gene.
    sep
        Separator of the fields. By default a tab, semicolon, comma or space, whichever the lines hold.
    decimal
        Decimal mark. By default a point, or a comma where the numbers leave no doubt.
    thousands
        Mark between thousands, if there is one.
    encoding
        Encoding of a text file.

    Returns
    -------
    Samples by genes, with names as in the file. Annotation of the genes is in `.var`. Where a file measures one sample
    in several ways, `.X` holds the counts and `.layers` the others, such as `"tpm"` or STAR's `"stranded_second"`.

    Examples
    --------
    >>> import tempfile
    >>> import scadroit as sa
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sa.datasets.pancreas_bulk().to_df().T.to_csv(f"{folder}/counts.csv")
    ...     sa.io.read_bulk(f"{folder}/counts.csv").shape
    (24, 3000)
    """
    if genes_in not in {None, "rows", "columns"}:
        raise ValueError(option("genes_in", genes_in) + " is unknown. Choose 'rows' or 'columns'.")
    if missing not in {"refuse", "zero", "drop"}:
        raise ValueError(option("missing", missing) + " is unknown. Choose 'refuse', 'zero' or 'drop'.")
    sep = "\t" if sep == r"\t" else sep  # as typed in a shell
    for name, mark in {"sep": sep, "decimal": decimal, "thousands": thousands}.items():
        if mark is not None and len(mark) != 1:
            raise ValueError(option(name, mark) + " is no single character. Give one, or leave it out.")
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}. Check the path.")
    suffix = path.suffix.lower()
    if suffix == ".h5ad":
        adata = ad.read_h5ad(path)
        return adata.T if genes_in == "rows" else adata
    try:
        if suffix in {".xls", ".ods", ".rds", ".rdata", ".zip", ".h5", ".h5mu", ".loom", ".parquet"}:
            raise ValueError(f"{suffix} files are not read. Save the table as CSV, TSV, xlsx or h5ad.")
        if suffix in {".xlsx", ".xlsm"}:
            cells = read_workbook(path, sheet=sheet, decimal=decimal, thousands=thousands)
        else:
            cells = read_text(path, sep=sep, decimal=decimal, thousands=thousands, encoding=encoding)
        table = read_table(cells, find_header(cells.top, _sample_name(path)))
        in_rows = _has_genes_in_rows(table) if genes_in is None else genes_in == "rows"
        table = _complete(table, missing, genes_in_rows=in_rows)
    except ValueError as error:
        raise ValueError(f"Cannot read {path.name!r}: " + message_of(error)) from None
    adata = _as_anndata(table, _sample_name(path), genes_in_rows=in_rows)
    logger.info("Read %d samples and %d genes from %s.", *adata.shape, path.name)
    _warn_of_names(adata)
    return adata


def _sample_name(path: Path) -> str:
    name = path.name
    for suffix in _TOOL_SUFFIXES:
        name = name.removesuffix(suffix)
    # Salmon, kallisto and STAR name the folder after the sample.
    return path.absolute().parent.name if name in {"", "quant", "abundance"} else name.rstrip("._")


def _has_genes_in_rows(table: Table) -> bool:
    in_rows, in_columns = (sum(map(bool, map(GENE.match, list(names)))) for names in (table.rows.index, table.columns))
    if abs(in_rows - in_columns) >= 3:
        return in_rows > in_columns
    if table.heading.startswith(("gene", "symbol", "ensembl", "entrez")):
        return True
    n_rows, n_columns = table.values.shape
    return n_rows >= n_columns or not (n_columns >= _MANY_COLUMNS or SAMPLE_IDENTIFIER.fullmatch(table.heading))


def _complete(table: Table, missing: str, *, genes_in_rows: bool) -> Table:
    """Deal with values that are missing or infinite."""
    values, gaps = table.values, np.isnan(table.values)
    if not len(values):
        raise ValueError("it has no rows of values.")
    if (bad := np.isinf(values) | (gaps & (missing == "refuse"))).any():
        i, j = np.unravel_index(bad.argmax(), bad.shape)
        place = f"row {table.lines[i]} ({table.rows.index[i]!r}) has"
        if not gaps[i, j]:
            raise ValueError(
                f"{place} an infinite value for {table.columns[j]!r}. Use counts, CPM or TPM, with no log."
            )
        raise ValueError(
            f"{place} no value for {table.columns[j]!r} ({gaps.sum():,} missing in all). If the file is complete, "
            "leave such genes out with "
            + option("missing", "drop")
            + ", or read gaps as 0 with "
            + option("missing", "zero")
            + "."
        )
    if missing == "zero":
        return replace(table, values=np.where(gaps, 0, values))
    if not gaps.any():
        return table
    whole = ~gaps.any(axis=int(genes_in_rows))
    logger.info("Left out %d genes with missing values.", (~whole).sum())
    if genes_in_rows:
        return replace(table, values=values[whole], rows=table.rows[whole], lines=table.lines[whole])
    return replace(table, values=values[:, whole], columns=table.columns[whole])


def _as_anndata(table: Table, sample_name: str, *, genes_in_rows: bool) -> AnnData:
    values, columns = table.values, pd.DataFrame(index=table.columns)
    with warnings.catch_warnings():
        # anndata advises to rename repeated genes, after which they would no longer match and be summed.
        warnings.filterwarnings("ignore", ".* names are not unique")
        if not genes_in_rows:
            return AnnData(np.ascontiguousarray(values), table.rows, columns)
        keys = [key(name) for name in table.columns]
        if set(keys) <= set(MEASURES) and len(set(keys)) == len(keys):
            layers = {layer: values[:, [keys.index(name)]].T for name, layer in MEASURES.items() if name in keys}
            best = layers.pop(next(iter(layers)))
            return AnnData(best, pd.DataFrame(index=[sample_name]), table.rows, layers=layers)
        return AnnData(np.ascontiguousarray(values.T), columns, table.rows)


def _warn_of_names(adata: AnnData) -> None:
    if len(repeated := adata.obs_names[adata.obs_names.duplicated()].unique()):
        warn(f"Several samples have the same name, and each keeps its own row: {listing(repeated)}.")
    for names in (adata.var_names, *(adata.var[name] for name in adata.var if "symbol" in name.lower())):
        names = pd.Index(names.astype(str))
        dates = matches(DATE, names)
        if (days := matches(DAY_NUMBER, names)).any() and names.str.isdigit().mean() < 0.5:  # or they are Entrez ids
            dates |= days
        if dates.any():
            warn(
                f"{dates.sum():,} gene names look like dates that a spreadsheet made of names such as MARCH1 or SEPT2, "
                f"and will not match: {listing(names[dates])}. To keep them, use the table as it was first exported."
            )
