"""The cells of a delimited text file or of a worksheet, before anything is known of their meaning."""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, islice
from os import PathLike
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile, is_zipfile

import pandas as pd

from scadroit._messages import choices, listing, message_of, option

_TOP_ROWS = 200
_TOP_CHARACTERS = 2_000_000
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")


@dataclass(frozen=True)
class Grid:
    """Cells in rows and columns."""

    top: list[list[str]]
    """The first rows, as text."""
    rows_from: Callable[..., pd.DataFrame]
    """Parses everything from a row on. Rows are labelled from 1, as an editor does, and columns from 0."""
    decimal: str
    thousands: str | None


@contextmanager
def open_grid(
    path: str | PathLike[str],
    *,
    sheet: str | int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8-sig",
) -> Iterator[Grid]:
    """Open a workbook or text, whatever its suffix, and name the file in any error that reading it raises."""
    sep = "\t" if sep == r"\t" else sep  # as typed in a shell
    for name, mark in {"sep": sep, "decimal": decimal, "thousands": thousands}.items():
        if mark is not None and len(mark) != 1:
            raise ValueError(option(name, mark) + " is no single character. Give one, or leave it out.")
    if not (path := Path(path).expanduser()).is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}. Check the path.")
    try:
        if is_zipfile(path):
            yield _worksheet(path, sheet, decimal or ("," if thousands == "." else "."), thousands)
        else:
            yield _text(path, sep, decimal, thousands, encoding)
        return
    except UnicodeError:
        cause = (
            f"it is not {encoding.removesuffix('-sig').upper()} text, nor a whole xlsx workbook. Save it as "
            "'CSV UTF-8' or xlsx, or name its encoding, as in " + option("encoding", "cp1252") + " or 'utf-16'."
        )
    except (EOFError, gzip.BadGzipFile, zlib.error, BadZipFile) as error:
        cause = f"it is damaged or incomplete ({error}). Copy it again."
    except (pd.errors.ParserError, csv.Error) as error:
        cause = f"its rows do not line up ({str(error).split('error: ')[-1].strip()}). Check the quotes and separators."
    except (ValueError, LookupError) as error:
        cause = message_of(error)
    raise ValueError(f"Cannot read {path.name!r}: " + cause) from None


def _text(path: Path, sep: str | None, decimal: str | None, thousands: str | None, encoding: str) -> Grid:
    opened: Callable[[], TextIO] = partial(  # type: ignore[assignment]
        gzip.open if path.suffix.lower() == ".gz" else open, path, "rt", encoding=encoding
    )
    with opened() as file:
        # GEO's lines on the samples can be of any number and length.
        n_notes, first = next(dropwhile(lambda line: line[1][0] in "!\n", enumerate(file)), (0, ""))
        lines = [first, *file.readlines(_TOP_CHARACTERS), *islice(file, 10)][:_TOP_ROWS]
        sep = sep or _separator(lines)
        file.seek(0)
        rows = islice(csv.reader(file, delimiter=sep, skipinitialspace=True), n_notes + len(lines))
        top = [[cell.strip() for cell in row] for row in rows]
    decimal = decimal or _decimal_mark(top[n_notes + 1 :], sep, thousands)

    def rows_from(start: int, *, as_text: bool = False) -> pd.DataFrame:
        with opened() as file:
            rows = pd.read_csv(
                file,
                sep=sep,
                skiprows=start,
                names=range(max([1, *map(len, top[start:])])),
                dtype=object if as_text else {0: object},  # a sample may be called 007
                decimal=decimal,
                thousands=thousands if thousands in {".", ","} else None,
                na_values=[""],
                keep_default_na=False,  # and a gene nan
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
        return rows.set_axis(rows.index + start + 1)

    return Grid(top, rows_from, decimal, thousands)


def _separator(lines: list[str]) -> str:
    """Sniff the middle lines, which are neither titles nor footnotes."""
    # Ensembl ends each description with [Source:HGNC Symbol;Acc:HGNC:6081].
    lines = [re.sub(r"\[.*?\]", "", line) for line in lines if line.strip() and line[0] not in "#!"]
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;,")  # beside the others, a comma is a decimal mark
    with suppress(csv.Error):
        return sniffer.sniff("".join(lines[len(lines) // 2 :][: 1 + len(lines) // 20]), "\t;,").delimiter
    return " "


def _decimal_mark(rows: list[list[str]], sep: str, thousands: str | None) -> str:
    """Take a comma for the decimal mark only where it cannot separate thousands."""
    if thousands in {".", ","}:
        return "," if thousands == "." else "."
    cells = [cell.rstrip("% ") for row in rows for cell in row[1:500]]
    marked = [cell for cell in cells if re.fullmatch(r"-?\d[\d\s']*[.,]\d+([eE][-+]?\d+)?", cell)]
    clear = [cell for cell in marked if not _GROUPED.fullmatch(cell)]
    if marked and not clear and (sep == ";" or (len(marked) > 5 and any(map(str.isdigit, cells)))):
        raise ValueError(
            f"{marked[0]!r} may have decimals or thousands. Say which, with "
            + (option("decimal", marked[0][-4]) + " or " + option("thousands", marked[0][-4]) + ".")
        )
    return "," if sum("," in cell for cell in clear) > len(clear) / 2 else "."


def _worksheet(path: Path, sheet: str | int | None, decimal: str, thousands: str | None) -> Grid:
    """Open the wanted worksheet, or else the one that holds nearly all the cells."""
    try:
        book = pd.ExcelFile(path, engine="openpyxl")
    except (KeyError, OSError):
        raise ValueError("it is an archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV.") from None
    with book:
        names = book.sheet_names
        if sheet is not None and sheet not in [*names, *range(len(names))]:
            raise ValueError("it has no " + option("sheet", sheet) + f". Choose from {choices(sheet, names)}.")
        wanted = names if sheet is None else [sheet]
        sheets = pd.read_excel(book, wanted, header=None, dtype=object, na_values=[""], keep_default_na=False)
    sizes = {name: cells.count().sum() for name, cells in sheets.items()}
    large = [name for name, size in sizes.items() if size >= max(sizes.values()) / 2]
    if len(large) > 1 and any(sizes.values()):
        raise ValueError(
            f"it has several tables: {listing(large)}. Choose one, as in " + option("sheet", large[0]) + "."
        )
    cells = sheets[large[0]].dropna(axis=1, how="all")
    cells = cells.set_axis(range(cells.shape[1]), axis=1).set_axis(cells.index + 1)
    top = [[str(cell).strip() for cell in row] for row in cells.head(_TOP_ROWS).to_numpy(object, na_value="")]
    return Grid(top, lambda start, **_: cells.iloc[start:].infer_objects(), decimal, thousands)
