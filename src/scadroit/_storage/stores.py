"""Read some slots of an h5ad, h5mu or zarr store, and leave its large matrices on disk."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import zarr
from anndata import AnnData

from scadroit._inputs.containers import Container


def is_store(path: Path) -> bool:
    """Tell a store from a table or any other folder."""
    return h5py.is_hdf5(path) if path.is_file() else (path / "zarr.json").exists() or (path / ".zgroup").exists()


@contextmanager
def open_store(
    path: Path, slots: Iterable[str] = ("obs", "var", "uns", "X", "layers", "raw", "obsm")
) -> Iterator[Container]:
    """Open an AnnData, or else a MuData of a store's modalities or tables. Of `obsm`, only coordinates are read."""
    if not is_store(path):
        raise ValueError(f"{str(path)!r} is no h5ad, h5mu or zarr store.")
    if path.is_dir():
        yield _container(zarr.open_group(path, mode="r"), path, slots)
        return
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        cause = "is incomplete: copy it again" if "truncated" in str(error) else f"cannot be opened ({error})"
        raise ValueError(f"{str(path)!r} {cause}.") from None
    with file:
        yield _container(file, path, slots)


def _container(group: Any, path: Path, slots: Iterable[str]) -> Container:
    if "obs" in group and "var" in group and "mod" not in group:
        return _anndata(group, slots)
    tables = next((group[name] for name in ("mod", "tables") if name in group), None)
    if tables is None:
        raise ValueError(
            f"{str(path)!r} holds no AnnData, MuData or SpatialData table. For Space Ranger's output, pass its folder."
        )
    from mudata import MuData

    mdata = MuData({name: _anndata(tables[name], slots) for name in tables})
    if "obs" in slots and "obs" in group and (shared := ad.io.read_elem(group["obs"])).index.is_unique:
        mdata.obs = shared.reindex(mdata.obs_names)
    return mdata


def _anndata(group: Any, slots: Iterable[str]) -> AnnData:
    """Unlike backed mode, leave layers on disk too."""
    readers = {
        "X": _matrix,
        "layers": lambda layers: {name: _matrix(layers[name]) for name in layers},
        "raw": lambda raw: {"X": _matrix(raw["X"]), "var": ad.io.read_elem(raw["var"])} if "raw/X" in group else None,
        "obsm": lambda obsm: {"spatial": ad.io.read_elem(obsm["spatial"])} if "spatial" in obsm else None,
    }
    return AnnData(**{slot: readers.get(slot, ad.io.read_elem)(group[slot]) for slot in slots if slot in group})


def _matrix(element: Any) -> Any:
    return element if hasattr(element, "dtype") else ad.io.sparse_dataset(element)
