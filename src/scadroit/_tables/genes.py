"""Read a table of genes and samples, or of genes and cell types."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._inputs.labels import storable_names
from scadroit._messages import choices, listing, option, warn
from scadroit._tables.columns import Body, matches, no_number, numbers_of, read_body, text_of
from scadroit._tables.grid import Grid, open_grid
from scadroit._tables.header import SAMPLE_HEADING, find_header
from scadroit._tables.samples import are_samples, measures

_MANY_COLUMNS = 100
_TOOL_SUFFIXES = re.compile(r"(\.(gz|tab|out|results|sf|genes|tsv|txt|csv|xlsx?|fpkm_tracking)|ReadsPerGene)+$", re.I)
# Ensembl ids, and genes that nearly every table of an animal holds.
_GENE = re.compile(r"ENS[A-Z]*G\d{6}.*|RP[LS]\d+|MT[-.][A-Z]+\d?|SLC\d+A\d+|COL\d+A\d|ACTB|GAPDH", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"\d\d?[-./ ]+{_MONTH}([-./ ]\d+)?|{_MONTH}[-/ ]\d\d|\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}( 00:00:00)?", re.IGNORECASE
)
_DAY_NUMBER = re.compile(r"(3[6-9]|4\d)\d{3}")  # a date of this century, as a spreadsheet stores it


def read_gene_table(
    path: str | PathLike[str],
    *,
    genes_in: str | None = None,
    samples: Sequence[str] | None = None,
    missing: str = "refuse",
    **dialect: Any,
) -> AnnData:
    """Give samples by genes. The options are those of `io.read_bulk`."""
    with open_grid(path, **dialect) as grid, warnings.catch_warnings():
        # anndata advises to rename repeated genes, after which they would no longer match and be summed.
        warnings.filterwarnings("ignore", ".* names are not unique")
        header = find_header(grid.top, file_name := _sample_name(Path(path)))
        body = read_body(grid.rows_from(header.start), header)
        body.numeric[body.numeric.index < header.n_annotations] = False
        in_rows = genes_in == "rows" if genes_in else samples is not None or _has_genes_in_rows(body)
        table = _as_in_the_file(body, grid, samples, file_name, genes_in_rows=in_rows)
        adata = _complete(table, missing, genes_in_rows=in_rows)
        _add_geo_annotation(adata, grid.top[: header.start])
    _warn_of_names(adata)
    return adata


def _sample_name(path: Path) -> str:
    name = _TOOL_SUFFIXES.sub("", path.name).rstrip("._")
    # Salmon, kallisto, Cufflinks and STAR name the folder after the sample.
    return path.absolute().parent.name if name in {"", "quant", "abundance", "genes"} else name


def _has_genes_in_rows(body: Body) -> bool:
    in_rows, in_columns = (matches(_GENE, names).sum() for names in (body.row_names, body.headers))
    if abs(in_rows - in_columns) >= 3:
        return in_rows > in_columns
    if body.heading.startswith(("gene", "symbol", "ensembl", "entrez")):
        return True
    n_columns = body.numeric.sum()
    return len(body.cells) >= n_columns or not (n_columns >= _MANY_COLUMNS or SAMPLE_HEADING.fullmatch(body.heading))


def _as_in_the_file(
    body: Body, grid: Grid, samples: Sequence[str] | None, file_name: str, *, genes_in_rows: bool
) -> AnnData:
    """Give the values with the file's rows as `obs`, which holds the other columns and each row's `_line`."""
    headers = body.headers[body.numeric]
    values, faults = numbers_of(body.cells[headers.index], grid)
    if samples is None:
        chosen = are_samples(values if genes_in_rows else values[:0], list(headers), body.headers)
    elif unknown := [name for name in samples if name not in set(headers)]:
        raise ValueError(f"it has no numbers under {listing(unknown)}. Choose from {choices(unknown[0], headers)}.")
    else:
        chosen = headers.isin(samples).to_numpy()
    if not chosen.any():
        raise ValueError(f"none of its columns ({listing(body.headers)}) holds the values of a sample.")
    positions, names = np.flatnonzero(chosen), list(headers[chosen])
    layers = {"": positions}
    if genes_in_rows and samples is None and (found := measures(names)):
        names, layers = [name or file_name for name in found[0]], {unit: positions[j] for unit, j in found[1].items()}
    used = headers.iloc[np.concatenate(list(layers.values()))]
    for j, name in used.items():
        if j in faults:
            raise no_number(faults[j], name)
        if not name:
            raise ValueError(
                f"column {j + 1} holds numbers but has no name. Name it, or look for a stray separator in row "
                f"{body.cells[j].first_valid_index()}."
            )
    best = values[:, layers.pop(next(iter(layers)))]
    kept = ~np.isnan(best).all(axis=1)
    if lost := [name for name in body.row_names[~kept] if name and not name.startswith("#")]:
        warn(f"{len(lost):,} rows have no values, and are left out: {listing(lost)}.")
    if body.empty:
        warn(f"These columns are empty, and are left out: {listing(body.empty)}.")

    others = body.headers.drop(used.index)
    labels = storable_names(name or f"column_{j + 1}" for j, name in others.items())
    columns = [body.cells[j] if body.cells[j].dtype.kind in "fiub" else text_of(body.cells[j]) for j in others.index]
    obs = pd.DataFrame(dict(zip(labels, columns, strict=True)) | {"_line": body.cells.index}, body.cells.index)
    obs = obs[kept].set_axis(body.row_names[kept].tolist())
    return AnnData(
        best[kept], obs, pd.DataFrame(index=names), layers={k: values[:, j][kept] for k, j in layers.items()}
    )


def _complete(table: AnnData, missing: str, *, genes_in_rows: bool) -> AnnData:
    """Deal with values that are missing or infinite, and put the samples in rows."""
    lines, gaps = table.obs.pop("_line"), np.isnan(table.X)
    if not len(lines):
        raise ValueError("it has no rows of values.")
    if (bad := np.isinf(table.X) | (gaps & (missing == "refuse"))).any():
        i, j = np.unravel_index(bad.argmax(), bad.shape)
        place, column = f"row {lines.iloc[i]} ({table.obs_names[i]!r}) has", table.var_names[j]
        if not gaps[i, j]:
            raise ValueError(f"{place} an infinite value for {column!r}. Use counts, CPM or TPM, with no log.")
        raise ValueError(
            f"{place} no value for {column!r} ({gaps.sum():,} missing in all). If the file is complete, leave such "
            + ("genes out with " + option("missing", "drop") + ", or read gaps as 0 with " + option("missing", "zero"))
            + "."
        )
    table.X[gaps] = 0
    adata, gaps = (table.T, gaps.T) if genes_in_rows else (table, gaps)
    adata = adata[:, ~gaps.any(axis=0)].copy() if missing == "drop" else adata
    adata.X = np.ascontiguousarray(adata.X)
    return adata


def _add_geo_annotation(adata: AnnData, above: list[list[str]]) -> None:
    """Put the `!Sample_` lines of a series matrix into `obs`, with a column for each characteristic."""
    lines = [row for row in above if row and row[0].startswith("!Sample_")]
    accessions = next((row[1:] for row in lines if row[0] == "!Sample_geo_accession"), adata.obs_names)
    fields: dict[str, dict[str, str]] = {}
    for name, *cells in lines:
        for sample, cell in zip(accessions, cells, strict=False):
            # Samples may list their characteristics in different orders.
            label, _, value = cell.partition(": ") if "characteristics" in name and ": " in cell else ("", "", cell)
            if value:
                field = fields.setdefault(label or name.removeprefix("!Sample_"), {})
                field[sample] = f"{field[sample]}; {value}" if sample in field else value
    for label, field in zip(storable_names(fields), fields.values(), strict=True):
        text = pd.Series([field.get(sample) for sample in adata.obs_names], dtype=object)
        numbers = pd.to_numeric(text, errors="coerce")
        is_numeric = numbers.count() == (text.notna() & ~text.isin(["NA", "N/A"])).sum()
        adata.obs[label] = numbers.to_numpy() if is_numeric else pd.Categorical(text)


def _warn_of_names(adata: AnnData) -> None:
    if len(repeated := adata.obs_names[adata.obs_names.duplicated()].unique()):
        warn(f"Several samples have the same name, and each keeps its own row: {listing(repeated)}.")
    for names in (adata.var_names, *(adata.var[name] for name in adata.var if "symbol" in name.lower())):
        names = pd.Index(names.astype(str))
        dates = matches(_DATE, names)
        if (days := matches(_DAY_NUMBER, names)).any() and names.str.isdigit().mean() < 0.5:  # or they are Entrez ids
            dates |= days
        if dates.any():
            warn(
                f"{dates.sum():,} gene names look like dates that a spreadsheet made of names such as MARCH1 or SEPT2, "
                f"and will not match: {listing(names[dates])}. To keep them, use the table as it was first exported."
            )
