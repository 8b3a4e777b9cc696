from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

import anndata as ad
from anndata import AnnData

from scadroit._messages import logger, option
from scadroit._tables import read_gene_table


def read_bulk(
    path: str | PathLike[str],
    *,
    genes_in: Literal["rows", "columns"] | None = None,
    samples: Sequence[str] | None = None,
    sheet: str | int | None = None,
    missing: Literal["refuse", "zero", "drop"] = "refuse",
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read a table of bulk samples.

    Reads CSV, TSV, their gzip forms, xlsx and h5ad, including tables written by R, featureCounts, HTSeq, STAR, Salmon,
    RSEM and Cufflinks, GCT, and GEO's series matrices. Annotation columns are not taken for samples, nor summary rows
    for genes.

    Parameters
    ----------
    path
        The file.
    genes_in
        Whether each gene has one of the `"rows"` or one of the `"columns"`. By default this is told from the names, or
        else from the shape. An h5ad file is taken as it is, unless this is `"rows"`.
    samples
        Headers of the columns that are samples, where genes are in rows. By default, the columns whose values look like
        expression.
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
    Samples by genes, with names as in the file. Annotation of the genes is in `.var`. Where a file measures a sample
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
    if samples is not None and genes_in == "columns":
        raise ValueError(option("samples") + " names columns, so it needs " + option("genes_in", "rows") + ".")
    path = Path(path).expanduser()
    if path.suffix.lower() == ".h5ad":
        adata = ad.read_h5ad(path)
        return adata.T if genes_in == "rows" else adata
    dialect = {"sheet": sheet, "sep": sep, "decimal": decimal, "thousands": thousands, "encoding": encoding}
    samples = [samples] if isinstance(samples, str) else samples
    adata = read_gene_table(path, genes_in=genes_in, samples=samples, missing=missing, **dialect)
    logger.info("Read %d samples and %d genes from %s.", *adata.shape, path.name)
    return adata
