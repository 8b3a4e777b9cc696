"""Open whatever path the user gave, leaving large matrices on disk."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from scadroit import io
from scadroit._inputs.containers import Container
from scadroit._storage.stores import is_store, open_store

TABLE_OPTIONS = ("genes_in", "sheet", "missing", "sep", "decimal", "thousands", "encoding")


@contextmanager
def open_mixtures(path: Path, options: Mapping[str, Any]) -> Iterator[Container]:
    """Open a store, or read a table or a Space Ranger folder with these options."""
    if is_store(path) or path.suffix.lower() in {".h5ad", ".h5mu"}:
        with open_store(path) as data:
            yield data.to_memory().T if options.get("genes_in") == "rows" and isinstance(data, AnnData) else data
    elif path.is_dir():
        yield io.read_space_ranger(path, **{name: options[name] for name in options.keys() & {"bin_size"}})
    else:
        yield io.read_bulk(path, **{name: options[name] for name in options.keys() & TABLE_OPTIONS})


def read_genes(path: Path) -> list[str]:
    """Read the first field of each line."""
    return [row[0].strip() for row in _rows(path)]


def read_cell_sizes(path: Path) -> pd.Series:
    """Read pairs of cell type and size. A header is a type that no reference has, so it does no harm."""
    rows = _rows(path)
    if any(len(row) != 2 for row in rows):
        raise ValueError(f"{path.name!r} needs two fields in each line, as in 'beta,1.4'.")
    return pd.Series([size for _, size in rows], [name for name, _ in rows])


def _rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [row for row in csv.reader(lines, delimiter="\t" if "\t" in "".join(lines) else ",") if any(row)]
