"""Write files whole or not at all, and never over an input."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from io import BytesIO
from pathlib import Path
from uuid import uuid4

import anndata as ad
import h5py
import pandas as pd

from scadroit._storage.stores import is_store

type Writer = Callable[[Path], object]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, outputs that would replace an input or cannot be written."""
    inputs = list(inputs)
    for output in outputs:
        folders = [folder for folder in output.resolve().parents if folder.exists()]
        for source in inputs:
            inside = is_store(source) and any(folder.samefile(source) for folder in folders)
            if (output.exists() and output.samefile(source)) or inside:
                raise ValueError(f"{str(output)!r} would overwrite the input {str(source)!r}. Choose another --out.")
        if output.is_dir() or not folders[0].is_dir() or not os.access(folders[0], os.W_OK):
            raise ValueError(f"{str(output)!r} cannot be written. Choose another --out.")


def write_all(writers: Mapping[Path, Writer]) -> None:
    """Write every file under a temporary name, and rename them once all are complete."""
    drafts = {path: path.with_name(f".{uuid4().hex[:12]}.part") for path in writers}
    try:
        for path, write in writers.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write(drafts[path])
            with drafts[path].open("rb+") as file:
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def write_h5ad(adata: ad.AnnData, path: Path) -> None:
    """Build the file in memory, as HDF5 crashes on a full disk."""
    with h5py.File(buffer := BytesIO(), "w") as file:
        ad.io.write_elem(file, "/", adata)
    path.write_bytes(buffer.getvalue())


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table whose text a spreadsheet will not run as formulas. Rows without a heading are samples."""
    heading = table.index.name or "sample"
    rows, columns = ([_as_cell(str(name)) for name in names.tolist()] for names in (table.index, table.columns))
    table, texts = table.set_axis(rows).set_axis(columns, axis=1), [*rows, *columns]
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype("category").map(lambda text: _as_cell(str(text)), na_action="ignore")
        texts += table[name].dropna().unique().tolist()
    # Excel takes a file for UTF-8 only after a byte-order mark, which other readers can do without.
    encoding = "utf-8" if "".join(texts).isascii() else "utf-8-sig"
    table.to_csv(path, index_label=heading, encoding=encoding, lineterminator="\n")


def _as_cell(label: str) -> str:
    return f"'{label}" if _FORMULA.match(label) and not _NUMBER.fullmatch(label) else label
