"""Parse the rows below a header into names, numbers and text."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scadroit._inputs.labels import as_text
from scadroit._messages import option
from scadroit._tables.grid import Grid
from scadroit._tables.header import NUMBER, Header, heads_names, key

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "."]
_SUMMARY_ROW = re.compile(
    r"__.*|N_(unmapped|multimapping|noFeature|ambiguous)|no_feature|ambiguous|too_low_aQual|not_aligned|!series.*|```"
    r"|alignment_not_unique|(grand |column )?(totals?|sums?)([ _](counts|reads))?:?|library[ _]size",
    re.IGNORECASE,
)
_ROW_NUMBERS = {"", "x", "no", "index", "row", "unnamed0"}
_CELLS_SEEN = 200
_MANY_ROWS = 50  # no sample has this many counts that all differ


@dataclass(frozen=True)
class Body:
    """The rows of a table, by their place in the file, and its columns other than the names, by position."""

    cells: pd.DataFrame
    row_names: pd.Series
    heading: str
    """Of the names."""
    headers: pd.Series
    numeric: pd.Series
    """Whether a column is mostly numbers."""
    empty: list[str]
    """Headers of the columns that were left out as blank."""


def matches(pattern: re.Pattern[str], names: pd.Index | pd.Series | list[str]) -> np.ndarray:
    """Mask the names that are wholly of a pattern."""
    return np.array([pattern.fullmatch(name) is not None for name in list(names)], dtype=bool)


def text_of(column: pd.Series) -> pd.Series:
    """Give the cells as stripped text, which is empty for a blank."""
    cells = column.to_numpy(dtype=object, na_value="")
    return pd.Series([as_text(cell).strip() for cell in cells], column.index, dtype=object)


def read_body(cells: pd.DataFrame, header: Header, names_at: int | None = None) -> Body:
    """Find the column of names, and leave out row numbers, summary rows and whatever is blank."""
    headers = pd.Series(header.names, dtype=object).reindex(cells.columns, fill_value="")
    blank = cells.isna().to_numpy()
    empty = [name for name in headers[blank.all(axis=0)] if name and not heads_names(name)]
    cells = cells.loc[~blank.all(axis=1), ~blank.all(axis=0)]
    if cells.empty:
        raise ValueError("it has a header but no rows of values.")
    numeric = pd.Series({j: kind.kind in "fiu" or _is_mostly_numbers(cells[j]) for j, kind in cells.dtypes.items()})
    names_at = _column_of_names(cells, headers, numeric) if names_at is None else names_at
    numbered = numeric.get(0) and (key(headers[0]) in _ROW_NUMBERS or _counts_rows(cells[0]))
    columns = cells.columns.drop([names_at, *([0] if numbered else [])])
    row_names = text_of(cells[names_at])
    kept = ~matches(_SUMMARY_ROW, row_names)
    return Body(
        cells.loc[kept, columns], row_names[kept], key(headers[names_at]), headers[columns], numeric[columns], empty
    )


def _is_mostly_numbers(column: pd.Series) -> bool:
    """Tell numbers with a faulty cell from a column of text."""
    cells = column.dropna()
    cells = text_of(cells.iloc[:: max(len(cells) // _CELLS_SEEN, 1)])
    cells = cells[~cells.str.lower().isin(_MISSING)]
    return len(cells) > 0 and bool(matches(NUMBER, cells).mean() >= 0.5)


def _counts_rows(column: pd.Series) -> bool:
    """Recognise the row numbers that pandas and R write."""
    numbers = pd.to_numeric(column, errors="coerce")
    return bool(numbers.iloc[0] in {0, 1} and (numbers.diff().iloc[1:] == 1).all())


def _column_of_names(cells: pd.DataFrame, headers: pd.Series, numeric: pd.Series) -> int:
    """Give the first column of differing text, or of Entrez ids or numbered samples if it is headed as such."""
    first, headed = cells.columns[0], heads_names(headers[cells.columns[0]])
    if headed and not (numeric[first] and _counts_rows(cells[first])):
        return first
    text = [j for j in numeric.index[~numeric] if cells[j].nunique() > len(cells) / 2 or heads_names(headers[j])]
    if found := [j for j in text if heads_names(headers[j]) and text[0] != first] or text:
        return found[0]
    are_ids = len(cells) >= _MANY_ROWS and cells[first].is_unique and text_of(cells[first]).str.isdigit().all()
    if headed or are_ids or not numeric[first] or (first == 0 and not headers[first]):
        return first
    raise ValueError("it has no column of names. Put them in the first column, under the heading 'gene' or 'sample'.")


def numbers_of(cells: pd.DataFrame, grid: Grid) -> tuple[np.ndarray, dict[int, pd.Series]]:
    """Give the cells as floats and, by column, the text of those that are neither numbers nor missing."""
    cells, faults = cells.copy(deep=False), {}
    for j in [j for j, dtype in cells.dtypes.items() if dtype.kind not in "fiu"]:
        text = text_of(cells[j])
        plain = text.str.replace(rf"(?<=\d)[\s'{re.escape(grid.thousands or ' ')}](?=\d{{3}}(?!\d))", "", regex=True)
        # The marks are swapped, so that a point among decimal commas is refused. Worksheets' own numbers have none.
        plain = plain.str.translate(str.maketrans(f"{grid.decimal}.", f".{grid.decimal}"))
        plain = plain.str.replace(r"\s*%$", "e-2", regex=True)
        is_text = cells[j].map(lambda cell: not isinstance(cell, int | float))
        cells[j] = pd.to_numeric(plain.where(is_text, cells[j]), errors="coerce")
        if len(bad := text[cells[j].isna() & ~text.str.lower().isin(_MISSING)]):
            faults[j] = bad
    return cells.to_numpy(np.float64), faults


def no_number(bad: pd.Series, header: str) -> ValueError:
    """Word the error for a column's cells that are no numbers."""
    remedy = "Say how numbers are written, such as " + option("decimal", ",") + " or " + option("thousands", ",") + "."
    return ValueError(
        f"row {bad.index[0]} has {bad.iloc[0]!r} for {header!r}, which is no number. "
        + (remedy if NUMBER.fullmatch(bad.iloc[0]) else "Correct it, or delete that row.")
    )
