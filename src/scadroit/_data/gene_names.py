"""Match the genes of the mixtures to those of the reference, without changing either's names."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

_MITOCHONDRIAL = re.compile(r"(?:^|(?<=\|)|(?<=\d_))mt[-.:_]", re.IGNORECASE)
_ENSEMBL = re.compile(r"(?<![A-Za-z0-9])ENS[A-Z]*G\d{6,}")
_ENSEMBL_PREFIX = re.compile(r"^ENS[A-Z]*G\d+(?:\.\d+)?[|_: ]|[|_: ]ENS[A-Z]*G\d+(?:\.\d+)?$|\|\d+$")
_NOT_IN_R_NAMES = re.compile(r"[^A-Za-z0-9.]")


def _ensembl_id(name: str) -> str | None:
    return found.group() if "ENS" in name and (found := _ENSEMBL.search(name)) else None


def _symbol(name: str) -> str:
    return _ENSEMBL_PREFIX.sub("", name) if "ENS" in name or "|" in name else name


def _r_name(name: str) -> str:
    name = _symbol(name)
    name = name if name.isalnum() else _NOT_IN_R_NAMES.sub(".", name)
    return f"X{name}" if name[:1].isdigit() else name


@dataclass(frozen=True)
class _Rule:
    key: Callable[[str], str | None]
    merges: bool
    """Whether different names with one key are the same gene. If not, they are ambiguous and stay unmatched."""


# Tried in order, each on the genes that are still unmatched.
RULES = {
    "ensembl_id": _Rule(_ensembl_id, merges=True),
    "compound_name": _Rule(lambda name: _symbol(name.strip()), merges=True),
    "r_name": _Rule(_r_name, merges=False),
    "letter_case": _Rule(lambda name: _r_name(name).upper(), merges=False),
}


@dataclass(frozen=True)
class NameMatch:
    """Genes that match share a group number. Unmatched genes have -1."""

    ours: np.ndarray
    theirs: np.ndarray
    counts: dict[str, int]
    """Number of groups that each rule found."""

    @property
    def n_shared(self) -> int:
        """Number of groups."""
        return sum(self.counts.values())


def match_names(ours: pd.Index, theirs: pd.Index) -> NameMatch:
    """Match two lists of names exactly, and then what is left by each of `RULES`."""
    if ours.equals(theirs) and ours.is_unique and not ours.hasnans:
        return NameMatch(np.arange(len(ours)), np.arange(len(ours)), {"exact": len(ours)})
    names = [side.to_numpy(dtype=object, na_value="") for side in (ours, theirs)]
    groups = [np.full(len(side), -1) for side in names]
    counts: dict[str, int] = {}
    for rule_name, rule in {"exact": _Rule(str, merges=True), **RULES}.items():
        unmatched = [np.flatnonzero(group < 0) for group in groups]
        if not all(map(len, unmatched)):
            break
        keys = [_keys(side[left], rule) for side, left in zip(names, unmatched, strict=True)]
        common = keys[0].dropna().unique().intersection(keys[1].dropna().unique())
        for group, left, side_keys in zip(groups, unmatched, keys, strict=True):
            found = common.get_indexer(side_keys)
            group[left[found >= 0]] = found[found >= 0] + sum(counts.values())
        if len(common):
            counts[rule_name] = len(common)
    return NameMatch(groups[0], groups[1], counts)


def _keys(names: np.ndarray, rule: _Rule) -> pd.Index:
    keys = pd.Index([rule.key(str(name)) or None for name in names], dtype=object)
    if rule.merges or keys.is_unique:
        return keys
    distinct = keys[~pd.Index(names, dtype=object).duplicated()]
    return keys.where(~keys.isin(distinct[distinct.duplicated()]), None)


def identifiers(var: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns of `var` that could name genes: text that differs from gene to gene."""
    text = [name for name, dtype in var.dtypes.items() if dtype.kind == "O" and isinstance(name, str)]
    columns = {name: var[name] for name in text if var[name].nunique() > var[name].count() / 2}
    as_text = {name: column.astype(object).fillna("").astype(str).to_numpy() for name, column in columns.items()}
    return pd.DataFrame(as_text, index=var.index.rename(None))


def best_match(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[NameMatch, str | None, str | None]:
    """Match two tables of `identifiers` by their indexes or, if that leaves many out, by the best pair of columns."""
    best: tuple[NameMatch, str | None, str | None] = match_names(ours.index, theirs.index), None, None
    if best[0].n_shared >= min(len(ours), len(theirs)) / 2 and not _numbered(ours.index):
        return best
    for our_column in (None, *ours.columns):
        for their_column in (None, *theirs.columns):
            if our_column is None and their_column is None:
                continue
            sides = _names(ours, our_column), _names(theirs, their_column)
            match = match_names(*sides)
            # Row numbers match each other whatever the genes are.
            numbered = best[1] is None and _numbered(ours.index)
            if match.n_shared > (0 if numbered else 1.1 * best[0].n_shared):
                best = match, our_column, their_column
    return best


def _numbered(names: pd.Index) -> bool:
    return [str(name) for name in names[:20]] == [str(k) for k in range(min(20, len(names)))]


def _names(table: pd.DataFrame, column: str | None) -> pd.Index:
    return table.index if column is None else pd.Index(table[column])


def is_mitochondrial(table: pd.DataFrame) -> np.ndarray:
    """Mask the genes that any of their `identifiers` marks as mitochondrial."""
    found = np.zeros(len(table), bool)
    for column in (None, *table.columns):
        names = _names(table, column)
        candidates = np.flatnonzero(names.astype(str).str.lower().str.contains("mt", regex=False))
        found[candidates] |= np.array([bool(_MITOCHONDRIAL.search(str(name))) for name in names[candidates]], bool)
    return found


def listed_genes(table: pd.DataFrame, wanted: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Mask the genes of a table of `identifiers` that the user listed, and the listed names that were found."""
    match, _, _ = best_match(pd.DataFrame(index=wanted), table)
    return match.theirs >= 0, match.ours >= 0
