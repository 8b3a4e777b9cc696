"""Write files whole or not at all, and never over an input."""

import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Mapping
from io import BytesIO
from pathlib import Path
from uuid import uuid4

import anndata as ad
import h5py
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from scadroit._storage.stores import is_store

type Writer = Callable[[Path], object]

_FORMULA = r"^([\s\pZ]*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]\d+(\.\d+)?$"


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


def written_before(report: Path, names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Give the names that an earlier report lists as its files. Any other file of a `wanted` name is the user's own."""
    page = report.read_text(encoding="utf-8", errors="replace") if report.is_file() else ""
    listed = [name for name in names if f">{name}<" in page]
    for path in [report.with_name(name) for name in wanted if name not in listed]:
        if path.exists():
            raise ValueError(f"{str(path)!r} is of no earlier run, and would be lost. Choose another --out.")
    return listed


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
    header = _as_cells(pa.array([table.index.name or "sample", *map(str, table.columns)]))
    columns = [pa.array(values, from_pandas=True) for values in (table.index, *(table[name] for name in table))]
    columns = [column if pa.types.is_primitive(column.type) else _as_cells(column) for column in columns]
    texts = [header, *(column for column in columns if pa.types.is_string(column.type))]

    def holds(pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(text, pattern)).as_py() for text in texts)

    # Arrow writes numbers six times as fast as pandas, but quotes either all text or none.
    options = csv.WriteOptions(include_header=False, quoting_style="needed" if holds('[,"\r\n]') else "none")
    with path.open("wb") as file:
        # Excel takes a file for UTF-8 only after a byte-order mark, which other readers can do without.
        file.write(BOM_UTF8 * holds("[^[:ascii:]]"))
        for rows in ([header[k : k + 1] for k in range(len(header))], columns):
            csv.write_csv(pa.table(rows, header.to_pylist()), file, options)


def _as_cells(labels: pa.Array) -> pa.Array:
    labels = labels.cast(pa.string())
    runs = pc.and_not(pc.match_substring_regex(labels, _FORMULA), pc.match_substring_regex(labels, _NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", labels, ""), labels)
