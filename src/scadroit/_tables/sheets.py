"""Read sample sheets and lists, whose cells need not be numbers."""

from __future__ import annotations

from os import PathLike
from statistics import mode
from typing import Any

import pandas as pd

from scadroit._tables.columns import no_number, numbers_of, read_body, text_of
from scadroit._tables.grid import open_grid
from scadroit._tables.header import NUMBER, Header, completed, heads_names, key, table_rows


def read_cells(path: str | PathLike[str], **dialect: Any) -> pd.DataFrame:
    """Give the rows that are not blank as stripped text, by their number in the file."""
    with open_grid(path, **{"decimal": ".", **dialect}) as grid:
        cells = grid.rows_from(0, as_text=True).apply(text_of)
    filled = cells.ne("")
    return cells.loc[filled.any(axis=1), filled.any()].set_axis(range(filled.any().sum()), axis=1)


def read_sheet(path: str | PathLike[str], **dialect: Any) -> pd.DataFrame:
    """Give a table indexed by its column of names. Columns of numbers are floats, others text; blanks are NaN."""
    with open_grid(path, **dialect) as grid:
        header = _find_header(grid.top)
        cells = grid.rows_from(header.start, as_text=True)
        body = read_body(cells, header, _column_of_samples(cells, header.names))
        columns = {j: text_of(column) for j, column in body.cells.items()}
        columns = {j: text.mask(text.isin(["", "NA"])) for j, text in columns.items()}
        values, faults = numbers_of(body.cells.loc[:, body.numeric], grid)
        for j, numbers in zip(body.numeric.index[body.numeric], values.T, strict=True):
            if j not in faults:
                columns[j] = pd.Series(numbers, body.cells.index)
            elif not (columns[j].nunique() < len(numbers) / 2 and faults[j].str.isalpha().all()):  # as 1, 2, ctrl
                raise no_number(faults[j], body.headers[j])
        table = pd.DataFrame(columns, body.cells.index).set_axis(list(body.headers), axis=1)
        return table.set_axis(body.row_names.tolist())[(body.row_names != "").to_numpy()]


def _column_of_samples(cells: pd.DataFrame, headers: list[str]) -> int | None:
    """Give the column that is headed as the samples' or else the first, if it tells the rows apart."""
    headed = [j for j, name in enumerate(headers) if key(name) in {"sample", "sampleid", "samplename"}]
    for j in [*cells.columns.intersection(headed), *cells.columns[:1]]:
        names = text_of(cells[j].dropna())
        are_values = names.str.fullmatch(r"0[.,]\d+").any() or (not headers[j] and names.str.isdigit().all())
        if len(names) and names.is_unique and not are_values:
            return j
    return None


def _find_header(top: list[list[str]]) -> Header:
    """Give the first row that names every column, and is no part of a preamble."""
    rows = table_rows(top)
    if len(rows) < 2:
        raise ValueError("it should hold a row of headers, and a row for each sample.")
    width = mode(map(len, list(rows.values())[len(rows) // 2 :]))
    for k, row in list(rows.items())[:-1]:
        below = rows.get(k + 1)
        is_full = len(set(row)) >= width and "" not in row[1:width]
        # R leaves out the heading of the names. A title is as short, but has the headers below it.
        is_short = len(row) == width - 1 and below and any(map(NUMBER.fullmatch, below[1:])) and "" not in row
        is_preamble = row[0].endswith(":") or not (below or not row[0] or heads_names(row[0]))
        if (is_full or is_short) and not is_preamble:
            return Header(completed(row, width), k + 1)
    raise ValueError("no row gives each column a name of its own. Put such headers above the values.")
