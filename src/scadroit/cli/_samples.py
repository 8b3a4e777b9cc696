"""Join a sample sheet to the mixtures."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scadroit._inputs.containers import Target
from scadroit._inputs.labels import encode
from scadroit._messages import listing, warn
from scadroit._tables import read_sheet


def attach_sheet(target: Target, path: Path, groupings: list[str | None], dialect: dict[str, Any]) -> str | None:
    """Add the sheet's columns to `obs`. It names the rows, or the groups of one of `groupings`, which is returned."""
    sheet, obs = read_sheet(path, **dialect), target.adata.obs
    ours: dict[str | None, Any] = {None: pd.factorize(obs.index)}
    ours |= {name: encode(target.obs_column(name, "sample_key")) for name in groupings if name in target.obs_columns}
    theirs = [sheet.index, *(pd.Index(column) for _, column in sheet.select_dtypes(exclude="number").items())]
    matches = []
    for (grouping, (codes, names)), column in product(ours.items(), theirs):
        lines = _lines(pd.Index(names), column)
        matches.append((np.append(lines, -1)[codes], grouping, codes, np.asarray(names), column))
    lines, grouping, codes, names, column = max(matches, key=lambda match: (match[0] >= 0).sum())
    lacking = names[np.unique(codes[(lines < 0) & (codes >= 0)])]
    # AnnData numbers unnamed rows from 0 and R from 1, which would match all but one, and each wrongly.
    if (lines < 0).all() or (list(lacking) == ["0"] and str(len(names)) in column):
        raise ValueError(
            f"{path.name!r} does not name the samples: it has {listing(sheet.index, 3)}, and the mixtures have "
            f"{listing(obs.index, 3)}. Use the same names. If it describes donors or slides, name the mixtures' "
            "column of those with --sample-key."
        )
    if len(repeated := column[column.duplicated() & column.isin(column[np.unique(lines[lines >= 0])])]):
        raise ValueError(f"{path.name!r} has several rows for {listing(repeated.unique())}. Keep one row for each.")
    if len(lacking):
        warn(f"{path.name!r} lacks {len(lacking):,} of the samples, which no test can use: {listing(lacking)}.")
    for name, values in sheet.drop(columns=[grouping], errors="ignore").items():
        truths = values.astype(str).str.lower().map({"true": True, "false": False}).astype("boolean")
        obs[name] = (truths if truths.count() == values.count() else values).array.take(lines, allow_fill=True)
    return grouping


def _lines(names: pd.Index, column: pd.Index) -> np.ndarray:
    """Find each name's first line in the sheet or -1, as it is spelt or else, if that is clear, as tools respell it."""
    first = np.flatnonzero(~column.duplicated() & column.notna())
    found = column[first].get_indexer(names)
    if (found < 0).any() and len(names) <= 10 * len(column):  # barcodes are never respelt
        ours, theirs = _respelt(names), _respelt(column[first])
        clear = np.flatnonzero(~theirs.duplicated(keep=False))
        similar = np.append(clear, -1)[theirs[clear].get_indexer(ours)]
        found = np.where((found >= 0) | ours.duplicated(keep=False), found, similar)
    return np.append(first, -1)[found]


def _respelt(names: pd.Index) -> pd.Index:
    """Undo letter case, the path of a BAM file, and R's X before a digit and dots for punctuation."""
    plain = names.astype(str).str.lower().str.replace(r"^.*/(?=.*\.bam$)|\.bam$", "", regex=True)
    return plain.str.replace(r"^x(?=\d)", "", regex=True).str.replace(r"[\s!-/:-@\[-`{-~]", ".", regex=True)
