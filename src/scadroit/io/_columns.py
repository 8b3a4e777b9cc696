"""Sort a table's columns into names, annotation and values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scadroit._inputs.labels import as_text, storable_names
from scadroit._messages import listing, option, warn
from scadroit.io._header import NUMBER, Header
from scadroit.io._sheets import Sheet
from scadroit.io._vocabulary import ANNOTATION, ANNOTATION_OR_SAMPLE, IDENTIFIER, SUMMARY_ROW, key, matches

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "."]
_SURE_SIGNS = ["chr", "chrom", "chromosome", "seqnames", "strand", "length", "pvalue"]
_CELLS_SEEN = 200
_MANY_ROWS = 50  # no sample has this many counts that all differ


@dataclass(frozen=True)
class Table:
    """Numbers with named rows and columns, either of which may be the genes."""

    values: np.ndarray
    rows: pd.DataFrame
    """Annotation, indexed by the rows' names."""
    columns: pd.Index
    lines: np.ndarray
    """Where each row stands in the file."""
    heading: str
    """Of the column of names."""


def read_table(sheet: Sheet, header: Header) -> Table:
    """Parse the values, and leave out summary rows and whatever is blank."""
    body = sheet.rows_from(header.start)
    names = np.array([*header.names, *[""] * body.shape[1]][: body.shape[1]], dtype=object)
    blank = body.isna().to_numpy()
    body, filled = body[~blank.all(axis=1)], ~blank.all(axis=0)
    if body.empty:
        raise ValueError("it has a header but no rows of values.")
    keys = [key(name) for name in names]
    numeric = np.array([dtype.kind in "fiu" for dtype in body.dtypes]) & filled
    for j in np.flatnonzero(filled & ~numeric):
        numeric[j] = _is_mostly_numbers(body[j])
    names_at = _column_of_names(body, keys, numeric, filled)
    is_value = numeric & ~_are_annotation(keys, numeric)
    is_value[: header.n_annotations] = is_value[names_at] = False
    if names_at > 0 and numeric[0] and (not keys[0] or IDENTIFIER.fullmatch(keys[0]) or _counts_rows(body[0])):
        is_value[0] = False
    if empty := [name for name in names[~filled] if name and not IDENTIFIER.fullmatch(key(name))]:
        warn(f"These columns are empty, and are left out: {listing(empty)}.")
    if not is_value.any():
        raise ValueError(f"none of its columns ({listing(names)}) holds the values of a sample.")
    if unnamed := [j + 1 for j in np.flatnonzero(is_value) if not names[j]]:
        raise ValueError(
            f"column {unnamed[0]} holds numbers but has no name. Name it, or look for a stray separator in row "
            f"{body[unnamed[0] - 1].first_valid_index()}."
        )

    row_names = _text(body[names_at])
    kept = ~matches(SUMMARY_ROW, row_names)
    values = _numbers(body.loc[kept, is_value], names, sheet)
    has_values = ~np.isnan(values).all(axis=1)
    if lost := [name for name in row_names[kept][~has_values] if name and not name.startswith(("#", "!"))]:
        warn(f"{len(lost):,} rows have no values, and are left out: {listing(lost)}.")
    kept[kept] = has_values
    others = [j for j in np.flatnonzero(filled & ~is_value) if j != names_at]
    labels = storable_names(pd.Index([names[j] or f"column_{j + 1}" for j in others], dtype=object))
    annotation = {
        label: (body[j] if body[j].dtype.kind in "fiub" else _text(body[j])).to_numpy()[kept]
        for j, label in zip(others, labels, strict=True)
    }
    rows = pd.DataFrame(annotation, pd.Index(row_names[kept].tolist()))
    return Table(
        values[has_values], rows, pd.Index(names[is_value].tolist()), body.index[kept].to_numpy(), keys[names_at]
    )


def _are_annotation(keys: list[str], numeric: np.ndarray) -> np.ndarray:
    """Take a word such as `Start` or `GC` for annotation only if it stands beside other annotation."""
    certain, doubtful = matches(ANNOTATION, keys), matches(ANNOTATION_OR_SAMPLE, keys)
    is_sample = numeric & ~certain & ~doubtful
    runs = np.cumsum(is_sample)  # neighbours with no sample between them share a number
    return certain | (doubtful & np.isin(runs, runs[np.isin(keys, _SURE_SIGNS)]))


def _text(column: pd.Series) -> pd.Series:
    cells = column.to_numpy(dtype=object, na_value="")
    return pd.Series([as_text(cell).strip() for cell in cells], column.index, dtype=object)


def _is_mostly_numbers(column: pd.Series) -> bool:
    """Tell a sample with a faulty cell from a column of text."""
    cells = column.dropna()
    cells = _text(cells.iloc[:: max(len(cells) // _CELLS_SEEN, 1)])
    cells = cells[~cells.str.lower().isin(_MISSING)]
    return len(cells) > 0 and matches(NUMBER, cells).mean() >= 0.5


def _counts_rows(column: pd.Series) -> bool:
    """Recognise the row numbers that pandas and R write."""
    numbers = pd.to_numeric(column, errors="coerce")
    return bool(numbers.iloc[0] in {0, 1} and (numbers.diff().iloc[1:] == 1).all())


def _column_of_names(body: pd.DataFrame, keys: list[str], numeric: np.ndarray, filled: np.ndarray) -> int:
    """Give the first column of differing text, or of Entrez ids or numbered samples if it is headed as such."""
    first = int(filled.argmax())
    headed = IDENTIFIER.fullmatch(keys[first]) is not None
    if headed and not (numeric[first] and _counts_rows(body[first])):
        return first
    text = [j for j in np.flatnonzero(filled & ~numeric) if not ANNOTATION.fullmatch(keys[j]) or "id" in keys[j]]
    named = [j for j in text if j == first or IDENTIFIER.fullmatch(keys[j])]
    if found := named or [j for j in text if body[j].nunique() > len(body) / 2]:
        return int(found[0])
    if headed or (not keys[first] and first == 0) or (len(body) >= _MANY_ROWS and _are_ids(body[first])):
        return first
    raise ValueError("it has no column of names. Put the genes' names in the first column, under the heading 'gene'.")


def _are_ids(column: pd.Series) -> bool:
    return column.is_unique and _text(column).str.isdigit().all()


def _numbers(cells: pd.DataFrame, names: np.ndarray, sheet: Sheet) -> np.ndarray:
    """Convert the columns that pandas left as text, and name the first cell that is no number."""
    parsed = {}
    for j in [j for j, dtype in cells.dtypes.items() if dtype.kind not in "fiu"]:
        text = _text(cells[j])
        plain = text.str.replace(sheet.thousands, "", regex=False) if sheet.thousands else text
        # The marks are swapped, so that a point among decimal commas is refused. Worksheets' own numbers have none.
        plain = plain.str.translate(str.maketrans(f"{sheet.decimal}.", f".{sheet.decimal}"))
        is_text = cells[j].map(lambda cell: not isinstance(cell, int | float))
        parsed[j] = pd.to_numeric(plain.where(is_text, cells[j]), errors="coerce")
        if len(bad := text[parsed[j].isna() & ~text.str.lower().isin(_MISSING)]):
            remedy = (
                "Say how numbers are written, such as "
                + option("decimal", ",")
                + " or "
                + option("thousands", ",")
                + "."
                if NUMBER.fullmatch(bad.iloc[0])
                else "Correct it, or delete that row."
            )
            raise ValueError(f"row {bad.index[0]} has {bad.iloc[0]!r} for {names[j]!r}, which is no number. {remedy}")
    cells = cells.copy(deep=False)
    for j, column in parsed.items():
        cells[j] = column
    return cells.to_numpy(np.float64)
