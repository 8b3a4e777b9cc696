"""Find where a table starts, and what its columns are called."""

from __future__ import annotations

import re
from dataclasses import dataclass
from statistics import mode

from scadroit._messages import listing, option, warn
from scadroit.io._vocabulary import IDENTIFIER, STAR_FIRST_ROW, STAR_HEADER, key

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?")
"""In any country's spelling."""
_COLUMNS_SEEN = 300


@dataclass(frozen=True)
class Header:
    """The names of the columns, and the position of the first row of values."""

    names: list[str]
    start: int
    n_annotations: int = 0
    """Leading columns that the format itself declares to be no samples."""


def find_header(top: list[list[str]], file_name: str) -> Header:
    """Look past titles and comments. Samples without a header are named after the file."""
    if top and top[0][:1] in (["#1.2"], ["#1.3"]) and len(top) > 3:
        return _gct_header(top)
    rows = {k: _trimmed(row) for k, row in enumerate(top) if any(row) and not _is_comment(row)}
    numeric = {k: {j for j, cell in enumerate(row[:_COLUMNS_SEEN]) if j and _is_value(cell)} for k, row in rows.items()}
    with_values = [k for k in rows if numeric[k]]
    if not with_values:
        raise ValueError(
            "no numbers were found beside the names. It should hold a row of sample names and a row for each "
            "gene, separated by commas, semicolons or tabs, or else by " + option("sep") + "."
        )
    typical = with_values[len(with_values) // 2 :]
    width, n_values = mode(len(rows[k]) for k in typical), mode(len(numeric[k]) for k in typical)
    # A line such as `Samples:, 3` is told by the headings that follow it.
    headings = next((k for k in rows if not numeric[k] and len(rows[k]) >= width and _is_heading(rows[k][0])), -1)
    candidates = [k for k in with_values if k > headings] if headings < typical[0] else with_values
    start = next(k for k in candidates if len(numeric[k]) > n_values / 2 or 0 <= headings < k)
    first, later = rows[start], [k for k in with_values if k > start]

    above = [k for k in rows if k < start and len(rows[k]) >= width - 1]
    named_above = any(len(rows[k]) >= width and _is_heading(rows[k][0]) for k in above)
    headed = _is_heading(first[0]) and not all(_is_heading(rows[k][0]) for k in later[:3])
    if later and not named_above and (headed or len(top[start]) == width - 1):
        return Header(_completed(first, width), start + 1)  # samples are numbered
    if first[0] == STAR_FIRST_ROW and width == len(STAR_HEADER) and not above:
        return Header(STAR_HEADER, start)
    if not above:
        columns = sorted(numeric[start])
        names = {j: file_name if len(columns) == 1 else f"{file_name}_{n + 1}" for n, j in enumerate(columns)}
        if len(columns) > 1:
            warn(f"The table has no row of sample names, so its columns are called {listing(names.values(), 3)}.")
        return Header(["gene", *(names.get(j, "") for j in range(1, max(width, len(first))))], start)

    # Of several rows of text, such as groups or units, the header names most columns differently.
    best = max(above, key=lambda k: (len(set(rows[k]) - {""}) + (not rows[k][0]), _is_heading(rows[k][0]), k))
    if skipped := [k for k in rows if best < k < start]:
        warn(f"Row {skipped[0] + 1} ({listing(rows[skipped[0]], 3)}) is left out, as it holds no numbers.")
    return Header(_completed(rows[best], width), start)


def _gct_header(top: list[list[str]]) -> Header:
    sizes = [int(cell) for cell in top[1] if cell.isdigit()]
    n_gene_fields, n_sample_fields = sizes[2:4] if len(sizes) == 4 else (1, 0)
    return Header(top[2], 3 + n_sample_fields, 1 + n_gene_fields)


def _trimmed(row: list[str]) -> list[str]:
    return row[: next(j + 1 for j in reversed(range(len(row))) if row[j])]


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(("#", "!")) and not IDENTIFIER.fullmatch(key(row[0]))


def _is_value(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _is_heading(cell: str) -> bool:
    return not cell or IDENTIFIER.fullmatch(key(cell)) is not None


def _completed(names: list[str], width: int) -> list[str]:
    """Add the heading of the row names, which R leaves out."""
    return ["", *names] if len(names) == width - 1 and names[0] else names
