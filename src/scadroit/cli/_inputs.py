"""Open whatever path the user gave, leaving large matrices on disk."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import pandas as pd
import zarr
from anndata import AnnData

from scadroit import io
from scadroit._inputs.containers import Container
from scadroit.cli._outputs import is_zarr

TABLE_OPTIONS = ("genes_in", "sheet", "missing", "sep", "decimal", "thousands", "encoding")


@contextmanager
def open_mixtures(path: Path, options: Mapping[str, Any]) -> Iterator[Container]:
    """Open a store, or read a table or a Space Ranger folder with these options."""
    if is_zarr(path) or path.suffix.lower() in {".h5ad", ".h5mu"} or (path.is_file() and h5py.is_hdf5(path)):
        with open_store(path, transpose=options.get("genes_in") == "rows") as data:
            yield data
    elif path.is_dir():
        yield io.read_space_ranger(path, **{name: options[name] for name in options.keys() & {"bin_size"}})
    else:
        yield io.read_bulk(path, **{name: options[name] for name in options.keys() & TABLE_OPTIONS})


@contextmanager
def open_store(path: Path, *, transpose: bool = False) -> Iterator[Container]:
    """Open an h5ad, h5mu or zarr store for reading."""
    if is_zarr(path):
        yield _container(zarr.open_group(path, mode="r"), path, transpose)
        return
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        cause = (
            "is incomplete: copy it again" if "truncated" in str(error) else f"is no h5ad, h5mu or zarr store ({error})"
        )
        raise ValueError(f"{str(path)!r} {cause}.") from None
    with file:
        yield _container(file, path, transpose)


def _container(group: Any, path: Path, transpose: bool) -> Container:
    if "obs" in group and "var" in group and "mod" not in group:
        adata = _anndata(group)
        return adata.to_memory().T if transpose else adata
    tables = next((group[name] for name in ("mod", "tables") if name in group), None)
    if tables is None:
        raise ValueError(
            f"{str(path)!r} holds no AnnData, MuData or SpatialData table. For Space Ranger's output, pass its folder."
        )
    from mudata import MuData

    mdata = MuData({name: _anndata(tables[name]) for name in tables})
    if "obs" in group and (shared := ad.io.read_elem(group["obs"])).index.is_unique:
        mdata.obs = shared.reindex(mdata.obs_names)
    return mdata


def _anndata(group: Any) -> AnnData:
    """Unlike backed mode, leave layers on disk too, and skip embeddings and graphs."""
    slots = {name: ad.io.read_elem(group[name]) for name in ("obs", "var", "uns") if name in group}
    if "X" in group:
        slots["X"] = _matrix(group["X"])
    if "layers" in group:
        slots["layers"] = {name: _matrix(group["layers"][name]) for name in group["layers"]}
    if "raw/X" in group:
        slots["raw"] = {"X": _matrix(group["raw/X"]), "var": ad.io.read_elem(group["raw/var"])}
    if "obsm/spatial" in group:
        slots["obsm"] = {"spatial": ad.io.read_elem(group["obsm/spatial"])}
    return AnnData(**slots)


def _matrix(element: Any) -> Any:
    return element if hasattr(element, "dtype") else ad.io.sparse_dataset(element)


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
