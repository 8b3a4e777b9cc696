"""The cells of a delimited text file or of a worksheet, before anything is known of their meaning."""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import IO
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from scadroit._messages import MissingError, choices, listing, option

_TOP_ROWS = 200
_TOP_CHARACTERS = 2_000_000
_SEPARATORS = "\t;, "
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")


@dataclass(frozen=True)
class Sheet:
    """A grid of cells."""

    top: list[list[str]]
    """The first rows, as text."""
    rows_from: Callable[[int], pd.DataFrame]
    """Parses everything from a row on. Rows are labelled from 1, as an editor does, and columns from 0."""
    decimal: str
    thousands: str | None


def read_text(path: Path, *, sep: str | None, decimal: str | None, thousands: str | None, encoding: str) -> Sheet:
    """Open a delimited file, which may be gzipped."""
    opener = partial(gzip.open if path.suffix.lower() == ".gz" else open, path, "rt", encoding=encoding)

    def guarded[T](read: Callable[..., T]) -> T:
        try:
            with opener() as file:
                return read(file)
        except UnicodeError:
            raise ValueError(
                f"it is not {encoding.removesuffix('-sig').upper()} text. Save it as 'CSV UTF-8', or name its "
                "encoding, such as " + option("encoding", "cp1252") + " or " + option("encoding", "utf-16") + "."
            ) from None
        except LookupError:
            raise ValueError(option("encoding", encoding) + " is unknown. Common ones are cp1252 and utf-16.") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"it is damaged or incomplete ({error}). Copy it again.") from None
        except (pd.errors.ParserError, csv.Error) as error:
            cause = str(error).split("C error: ")[-1].strip()
            raise ValueError(f"its rows do not line up ({cause}). Check the quotes and separators there.") from None

    lines = guarded(_first_lines)
    sep = sep or _separator(lines)
    top = guarded(
        lambda file: [
            [cell.strip() for cell in row]
            for row in islice(csv.reader(file, delimiter=sep, skipinitialspace=True), len(lines))
        ]
    )
    decimal = decimal or _decimal_mark(top, sep, thousands)

    def rows_from(start: int) -> pd.DataFrame:
        read = partial(
            pd.read_csv,
            sep=sep,
            skiprows=start,
            names=range(max(map(len, top[start:]))),
            dtype={0: object},  # a sample may be called 007
            decimal=decimal,
            thousands=thousands,
            na_values=[""],
            keep_default_na=False,  # and a gene nan
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
        rows = guarded(read)
        return rows.set_axis(rows.index + start + 1)

    return Sheet(top, rows_from, decimal, thousands)


def _first_lines(file: IO[str]) -> list[str]:
    return [*file.readlines(_TOP_CHARACTERS), *islice(file, 10)][:_TOP_ROWS]


def _separator(lines: list[str]) -> str:
    """Give the first separator that most lines hold outside of quotes."""
    bare = [re.sub(r'"[^"]*"', "", line) for line in lines if line.strip() and not line.startswith(("#", "!"))]
    return next((sep for sep in _SEPARATORS if bare and median(sep in line for line in bare) > 0.5), ",")


def _decimal_mark(top: list[list[str]], sep: str, thousands: str | None) -> str:
    """Take a comma for the decimal mark only where it cannot separate thousands."""
    if thousands in {".", ","}:
        return "," if thousands == "." else "."
    marked = [cell for row in top[1:] for cell in row[1:500] if re.fullmatch(r"-?\d+[.,]\d+([eE][-+]?\d+)?", cell)]
    clear = [cell for cell in marked if not _GROUPED.fullmatch(cell)]
    if sep == ";" and marked and not clear:
        raise ValueError(
            f"{marked[0]!r} may have decimals or thousands. Say which, with "
            + option("decimal", marked[0][-4])
            + " or "
            + option("thousands", marked[0][-4])
            + "."
        )
    return "," if sum("," in cell for cell in clear) > len(clear) / 2 else "."


def read_workbook(path: Path, *, sheet: str | int | None, decimal: str | None, thousands: str | None) -> Sheet:
    """Open the wanted worksheet, or else the one that holds nearly all the cells."""
    try:
        book = pd.ExcelFile(path, engine="openpyxl")
    except (BadZipFile, KeyError):
        raise ValueError("it is no xlsx workbook, or is damaged or encrypted. Save it again as xlsx or CSV.") from None
    with book:
        names = book.sheet_names
        if sheet is not None and sheet not in [*names, *range(len(names))]:
            raise MissingError("it has no " + option("sheet", sheet) + f". Choose from {choices(sheet, names)}.")
        wanted = names if sheet is None else [sheet]
        grids = pd.read_excel(book, wanted, header=None, dtype=object, na_values=[""], keep_default_na=False)
    sizes = {name: np.count_nonzero(grid.notna()) for name, grid in grids.items()}
    large = [name for name, size in sizes.items() if size >= max(sizes.values()) / 2]
    if len(large) > 1 and any(sizes.values()):
        raise ValueError(
            f"it has several tables: {listing(large)}. Choose one, as in " + option("sheet", large[0]) + "."
        )
    grid = grids[large[0]].dropna(axis=1, how="all")
    grid = grid.set_axis(range(grid.shape[1]), axis=1).set_axis(grid.index + 1)
    top = [[str(cell).strip() for cell in row] for row in grid.head(_TOP_ROWS).to_numpy(object, na_value="")]
    return Sheet(top, lambda start: grid.iloc[start:].infer_objects(), decimal or ".", thousands)
