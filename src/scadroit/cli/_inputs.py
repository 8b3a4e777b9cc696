"""Open whatever path the user gave, leaving large matrices on disk."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from scadroit import io
from scadroit._inputs.containers import Container
from scadroit._storage.stores import is_store, open_store
from scadroit._tables import read_cells

TABLE_OPTIONS = ("genes_in", "samples", "sheet", "missing", "sep", "decimal", "thousands", "encoding")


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
    return read_cells(path).iloc[:, :1].to_numpy().ravel().tolist()


def read_cell_sizes(path: Path) -> pd.Series:
    """Read pairs of cell type and size. A header is a type that no reference has, so it does no harm."""
    if (cells := read_cells(path)).shape[1] != 2:
        raise ValueError(f"{path.name!r} needs two fields in each line, as in 'beta,1.4'.")
    # A decimal comma, unless it may separate thousands.
    return cells.set_index(0)[1].map(
        lambda size: size if re.fullmatch(r"[1-9]\d*,\d{3}", size) else size.replace(",", ".")
    )
