"""Find where a table starts, and what its columns are called."""

from __future__ import annotations

import re
from dataclasses import dataclass
from statistics import mode

from scadroit._messages import listing, option, warn

NUMBER = re.compile(r"(?!\d\d?\.\d\d?\.\d)[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?%?")
"""In any country's spelling, and no date."""
SAMPLE_HEADING = re.compile(r"(sample|patient|subject|donor|barcode|spot)[a-z]*")
_HEADING = re.compile(
    r"x|id|ids|index|row|rownames|unnamed0|name|names|idref|trackingid|targetid|hybridizationref"
    rf"|(gene|feature|ensembl|entrez|ncbi|hgnc|hugo|mgi|symbol)[a-z]*|{SAMPLE_HEADING.pattern}"
)
_STAR_HEADER = ["gene_id", "unstranded", "stranded_first", "stranded_second"]
_COLUMNS_SEEN = 300


@dataclass(frozen=True)
class Header:
    """The names of the columns, and the position of the first row of values."""

    names: list[str]
    start: int
    n_annotations: int = 0
    """Leading columns that the format itself declares to be no samples."""


def key(name: str) -> str:
    """Reduce a column's name to lower-case letters and digits."""
    return re.sub(r"[\W_]", "", name.lower())


def heads_names(cell: str) -> bool:
    """Tell a heading such as `Gene ID` or `sample`."""
    return _HEADING.fullmatch(key(cell)) is not None


def table_rows(top: list[list[str]]) -> dict[int, list[str]]:
    """Give the rows that are neither blank nor comments, by position, without their trailing blanks."""
    return {
        k: row[: next(j + 1 for j in reversed(range(len(row))) if row[j])]
        for k, row in enumerate(top)
        if any(row) and (not row[0].startswith(("#", "!", "```", "sep=")) or heads_names(row[0]))
    }


def completed(names: list[str], width: int) -> list[str]:
    """Add the heading of the row names, which R leaves out."""
    return ["", *names] if len(names) == width - 1 and names[0] else names


def find_header(top: list[list[str]], file_name: str) -> Header:
    """Look past titles and comments to a table of numbers. Samples without a header are named after the file."""
    if len(top) > 3 and top[0][:1] in (["#1.2"], ["#1.3"]):  # GCT
        n_gene_fields, n_sample_fields = [int(cell) for cell in top[1] if cell.isdigit()][2:4] or (1, 0)
        return Header(top[2], 3 + n_sample_fields, 1 + n_gene_fields)
    rows = table_rows(top)
    numeric = {
        k: [j for j, cell in enumerate(row[:_COLUMNS_SEEN]) if j and NUMBER.fullmatch(cell)] for k, row in rows.items()
    }
    if not (with_values := [k for k in rows if numeric[k]]):
        raise ValueError(
            "no numbers were found beside the names. It should hold a row of sample names and a row for each "
            "gene, separated by commas, semicolons or tabs, or else by " + option("sep") + "."
        )
    typical = with_values[len(with_values) // 2 :]
    width, n_values = mode(len(rows[k]) for k in typical), mode(len(numeric[k]) for k in typical)
    headed = {k: not row[0] or heads_names(row[0]) for k, row in rows.items()}
    # A line such as `Samples:, 3` is told by the headings that follow it.
    headings = next((k for k in rows if k < typical[0] and not numeric[k] and len(rows[k]) >= width and headed[k]), -1)
    start = next(k for k in with_values if k > headings and (headings >= 0 or len(numeric[k]) > n_values / 2))
    first, later = rows[start], [k for k in with_values if k > start]

    is_heading = headed[start] and not all(headed[k] for k in later[:3])
    if later and headings < 0 and (is_heading or len(top[start]) == width - 1):
        return Header(completed(first, width), start + 1)  # samples are numbered
    if not (above := [k for k in rows if k < start and len(rows[k]) >= width - 1]):
        if first[0] == "N_unmapped" and width == len(_STAR_HEADER):
            return Header(_STAR_HEADER, start)
        names = {j: file_name + f"_{n + 1}" * (len(numeric[start]) > 1) for n, j in enumerate(numeric[start])}
        if len(names) > 1:
            warn(f"The table has no row of sample names, so its columns are called {listing(names.values(), 3)}.")
        return Header(["gene", *(names.get(j, "") for j in range(1, max(width, len(first))))], start)

    # Of several rows of text, such as groups or units, the header names most columns differently.
    best = max(above, key=lambda k: (len(set(rows[k]) - {""}) + (not rows[k][0]), headed[k], k))
    if skipped := [k for k in rows if best < k < start]:
        warn(f"Row {skipped[0] + 1} ({listing(rows[skipped[0]], 3)}) is left out, as it holds no numbers.")
    return Header(completed(rows[best], width), start)
