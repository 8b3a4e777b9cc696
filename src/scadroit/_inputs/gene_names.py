"""Match the genes of the mixtures to those of the reference, without changing either's names."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from scadroit._inputs.labels import as_text

_MITOCHONDRIAL = re.compile(r"mt[-.:_]", re.IGNORECASE)
# Of human and mouse, for lists that have no symbols.
_MITOCHONDRIAL_IDS = {
    *(f"ENSG00000{n}" for n in (198695, 198712, 198727, 198763, 198786, 198804, 198840, 198886, 198888, 198899)),
    *(f"ENSG00000{n}" for n in (198938, 210082, 211459, 212907, 228253)),
    *(f"ENSMUSG000000{n}" for n in (*range(64336, 64373), 65947)),
}
_MITOCHONDRIAL_HINT = r"[Mm][Tt]|ENSG00000(?:198|210082|211459|212907|228253)|ENSMUSG0000006[45]"
_ENSEMBL = re.compile(r"(?<![A-Za-z0-9])ENS[A-Z]*G\d{6,}")
_VERSIONED = r"ENS[A-Z]*G\d+(?:\.\d+)?"
_AROUND_SYMBOL = re.compile(
    rf"^{_VERSIONED}[-|_:;,. ]+(?=\w*[A-Za-z])(?!PAR_Y)|[-|_:;,. (]+{_VERSIONED}\)?$"
    r"|\|.*| \(\d+\)$"  # a further field, such as an Entrez id
    r"|^(?:GRC[hm]\d+|hg\d\d|mm\d\d)_+"  # the genome, which Cell Ranger adds if there are two
)
_NOT_IN_R_NAMES = re.compile(r"[^A-Za-z0-9.]")
_MANY_GENES = 1000
_NO_NAME = ["", "-", "?", ".", "NA", "N/A", "NaN", "nan", "None", "<NA>"]


def _ensembl_id(name: str) -> str | None:
    return found.group() if "ENS" in name and (found := _ENSEMBL.search(name)) else None


def _symbol(name: str) -> str:
    return name if name.isalnum() else _AROUND_SYMBOL.sub("", name.strip())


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
    "compound_name": _Rule(_symbol, merges=True),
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
    keys = pd.Index([rule.key(str(name)) for name in names], dtype=object)
    keys = keys.where(~(keys.isin(_NO_NAME) | pd.Index(names, dtype=object).isin(_NO_NAME)), None)
    if rule.merges or keys.is_unique:
        return keys
    distinct = keys[~pd.Index(names, dtype=object).duplicated()]
    return keys.where(~keys.isin(distinct[distinct.duplicated()]), None)


def names_of(column: pd.Series) -> pd.Index:
    """Give a column as text, with an empty string where a gene has no name."""
    if pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object).map(as_text, na_action="ignore")
    return pd.Index(column.mask(column.isin(_NO_NAME)).fillna("").astype(str))


def identifiers(var: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns of `var` that could name genes: text, or Entrez ids, that differ from gene to gene."""
    columns = {}
    for name, column in var.items():
        if isinstance(name, str) and (column.dtype.kind in "OU" or "entrez" in name.lower()):
            if len(column) > _MANY_GENES and column.nunique() < 10:  # such as the genome, spared the work below
                continue
            names = names_of(column)
            if (given := names[names != ""]).nunique() > len(given) / 2:
                columns[name] = names.to_numpy(dtype=object)
    return pd.DataFrame(columns, index=var.index.rename(None))


def best_match(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[NameMatch, str | None, str | None]:
    """Match two tables of `identifiers` by their indexes or, if that leaves many out, by the best pair of columns."""
    enough = 0.9 * min(len(ours), len(theirs))
    nothing = NameMatch(np.full(len(ours), -1), np.full(len(theirs), -1), {})
    best: tuple[NameMatch, str | None, str | None] = nothing, None, None
    best_score = 0.0
    for our_column, their_column in product((None, *ours.columns), (None, *theirs.columns)):
        sides = _names(ours, our_column), _names(theirs, their_column)
        if any(map(are_row_numbers, sides)) and not sides[0].equals(sides[1]):
            continue
        match = match_names(*sides)
        # Numbers meet by chance, as row numbers or as ids of different kinds, so words go before them.
        score = match.n_shared * (0.1 if all(map(_are_numbers, sides)) else 1)
        if score > 1.1 * best_score:
            best, best_score = (match, our_column, their_column), score
        if best_score >= enough:
            break
    return best


def _are_numbers(names: pd.Index) -> bool:
    return all(str(name).isdigit() or name == "" for name in names[:20])


def are_row_numbers(names: pd.Index) -> bool:
    """Tell the names that anndata and R give to genes that have none."""
    first = [str(name) for name in names[:20]]
    return len(first) > 3 and any(first == [str(start + k) for k in range(len(first))] for start in (0, 1))


def _names(table: pd.DataFrame, column: str | None) -> pd.Index:
    return table.index if column is None else pd.Index(table[column])


def is_mitochondrial(table: pd.DataFrame) -> np.ndarray:
    """Mask the genes that any of their `identifiers` marks as mitochondrial."""
    found = np.zeros(len(table), bool)
    for column in (None, *table.columns):
        names = _names(table, column).astype(str)
        candidates = np.flatnonzero(names.str.contains(_MITOCHONDRIAL_HINT))
        found[candidates] |= np.array([_is_mitochondrial(name) for name in names[candidates].tolist()], bool)
    return found


def _is_mitochondrial(name: str) -> bool:
    return bool(_MITOCHONDRIAL.match(_symbol(name))) or _ensembl_id(name) in _MITOCHONDRIAL_IDS


def listed_genes(table: pd.DataFrame, wanted: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Mask the genes of a table of `identifiers` that the user listed, and the listed names that were found."""
    matches = [match_names(wanted, _names(table, column)) for column in (None, *table.columns)]
    return np.any([match.theirs >= 0 for match in matches], 0), np.any([match.ours >= 0 for match in matches], 0)
